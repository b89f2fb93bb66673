"""Protecting modules as they are imported, before their first line runs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import MethodType, ModuleType
from typing import Any

from tco.deep.guard import Settings
from tco.deep.protect import protected
from tco.deep.targets import protect_modules


class _Finder:
    def __init__(self) -> None:
        self.packages: dict[str, int] = {}
        """The `max_depth` for each module, and for the modules under it."""
        self.tests: list[tuple[Callable[[ModuleSpec], bool], int]] = []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package = name
        while package and package not in self.packages:
            package = package.rpartition(".")[0]
        if (not package and not self.tests) or name.startswith(("tco.", "greenlet")):
            return None
        later = (each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        if spec and hasattr(spec.loader, "exec_module") and hasattr(spec.loader, "get_code"):
            max_depth = self.packages.get(package) or next((depth for test, depth in self.tests if test(spec)), 0)
            if max_depth:
                spec.loader = _Loader(spec, max_depth)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for the real loader until the module starts to run."""

    def __init__(self, spec: ModuleSpec, max_depth: int) -> None:
        self._loader: Any = spec.loader
        self._spec = spec
        self._settings = Settings(max_depth)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def get_code(self, name: str) -> Any:
        self._step_aside(sys.modules.get(name))
        code = self._loader.get_code(name)
        return code and protected(code, self._settings)

    @property
    def exec_module(self) -> Callable[[ModuleType], None]:
        """The usual one runs what `get_code` gives, and leaves no frame of ours for a warning or traceback to find."""
        usual = SourceFileLoader.exec_module
        is_usual = getattr(self._loader.exec_module, "__func__", None) is usual
        return MethodType(usual, self) if is_usual else self._run_and_protect

    def _run_and_protect(self, module: ModuleType) -> None:
        self._step_aside(module)
        self._loader.exec_module(module)
        protect_modules([module], self._settings)

    def _step_aside(self, module: ModuleType | None) -> None:
        self._spec.loader = self._loader
        if module and getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader


_finder = _Finder()


def protect_package(name: str, max_depth: int, also: Sequence[ModuleType] = ()) -> None:
    """A module and those under it, whether they are imported already or later."""
    under = [module for key, module in list(sys.modules.items()) if f"{key}.".startswith(f"{name}.")]
    if modules := [module for module in (*also, *under) if issubclass(type(module), ModuleType)]:
        protect_modules(modules, Settings(max_depth))
    _finder.packages[name] = max_depth
    _install()


def protect_imports(test: Callable[[ModuleSpec], bool], max_depth: int) -> None:
    """Each module that is imported from now on, if it passes the test."""
    _finder.tests.append((test, max_depth))
    _install()


def _install() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
