"""Load what a `FILE_OR_MODULE[:FUNCTION]` argument names. This imports the user's code, and so runs it."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from tco.cli.terminal import CommandError


def load_target(target: str) -> tuple[ModuleType, object | None]:
    """The module, and the object at the dotted name after the colon, or None if there is no name."""
    place, colon, name = target.rpartition(":")
    if not colon or os.path.exists(target):
        return load_module(target), None
    module = load_module(place)
    found: object = module
    for part in name.split("."):
        try:
            found = getattr(found, part)
        except AttributeError:
            from difflib import get_close_matches

            hint = "".join(f"; did you mean `{close}`?" for close in get_close_matches(part, dir(found), 1))
            raise CommandError(f"{place} has no `{name}`{hint}") from None
    return module, found


def load_module(place: str) -> ModuleType:
    """Import a file by its path, or a module by its dotted name, which is looked for in the current folder too."""
    is_file = os.path.isfile(place)
    if is_file and place.endswith(".ipynb"):
        raise CommandError(f"{place}: a notebook can't be imported")
    if not is_file and (place.endswith(".py") or not all(part.isidentifier() for part in place.split("."))):
        raise CommandError(f"{place}: {'it is a folder' if os.path.isdir(place) else 'no such file or module'}")
    try:
        if is_file:
            return _import_file(Path(os.path.abspath(place)))
        sys.path.insert(0, os.getcwd())
        return importlib.import_module(place)
    except (Exception, SystemExit) as error:
        raise CommandError(f"{place}: importing it raised {type(error).__name__}: {error}") from None


def _import_file(path: Path) -> ModuleType:
    """Import a file under the name that its neighbours know it by, so that relative and circular imports work."""
    root = next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)
    parts = path.relative_to(root).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    sys.path.insert(0, str(root))
    if path.suffix == ".py" and "." not in path.stem:
        module = importlib.import_module(name)
        if getattr(module, "__file__", None) and path.samefile(str(module.__file__)):
            return module
    # The file can't be imported by name, or something else has its name.
    name = f"_tco_target_{path.stem.replace('.', '_')}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = sys.modules[name] = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = str(path)
    loader.exec_module(module)
    return module
