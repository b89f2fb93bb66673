import importlib
import sys
import warnings

import pytest
from support import write

from tco import TailCallWarning


@pytest.fixture(autouse=True, params=["bytecode", "ast"])
def backend(request, monkeypatch):
    """Every test here runs on both backends, and fails if `@tco` gives up."""
    monkeypatch.setenv("TCO_BACKEND", request.param)
    with warnings.catch_warnings():
        warnings.simplefilter("error", TailCallWarning)
        yield request.param


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a module with this source, or reload it if it was loaded before."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def load(source, name="sample"):
        write(tmp_path / f"{name}.py", source)
        importlib.invalidate_caches()
        names.add(name)
        return importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)

    yield load
    for name in names:
        sys.modules.pop(name, None)
