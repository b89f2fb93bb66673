import gc
from types import SimpleNamespace

import pytest

from tco.cli import main


@pytest.fixture(autouse=True)
def thaw():
    """A scan freezes the heap, as its process is about to end. Here other tests follow."""
    yield
    gc.unfreeze()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder that holds `files`."""
    monkeypatch.chdir(tmp_path)

    def run(*words, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(words)
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
