import os
import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["run"] and not sys.flags.safe_path:
        sys.path[0] = os.devnull  # In place of the current folder, whose modules may have standard names.
    from tco.cli import main

    raise SystemExit(main())
