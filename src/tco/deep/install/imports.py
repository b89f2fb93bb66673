"""Protecting modules as they are imported, before their first line runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from types import MethodType, ModuleType
from typing import Any

from tco.core.discovery import functions_in
from tco.deep.install.protect import protected
from tco.deep.install.targets import protect_modules


class _Finder:
    """Has the later finders find a module, and gives those that are to be protected a loader that does so."""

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
        later = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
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
        self._max_depth = max_depth

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def get_code(self, name: str) -> Any:
        self._step_aside(sys.modules.get(name))
        code = self._loader.get_code(name)
        return code and protected(code, self._max_depth)

    @property
    def exec_module(self) -> Callable[[ModuleType], None]:
        """The usual one runs what `get_code` gives, and leaves no frame of ours for a warning or traceback to find."""
        usual = SourceFileLoader.exec_module
        is_usual = getattr(self._loader.exec_module, "__func__", None) is usual
        return MethodType(usual, self) if is_usual else self._run_and_protect

    def _run_and_protect(self, module: ModuleType) -> None:
        self._step_aside(module)
        self._loader.exec_module(module)
        protect_modules([module], self._max_depth)

    def _step_aside(self, module: ModuleType | None) -> None:
        self._spec.loader = self._loader
        if module and getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader


_finder = _Finder()


def protect_package(name: str, max_depth: int, also: Sequence[ModuleType] = ()) -> None:
    """A module and those under it, whether they are imported already or later, and the homes of what they export."""
    modules = [*also, *_imported(name)]
    homes = {home for module in modules for home in _homes_of_exports(module, name.partition(".")[0])}
    names = {name, *(home for home in homes if not f"{home}.".startswith(f"{name}."))}
    modules += (module for home in names - {name} for module in _imported(home))
    protect_modules(modules, max_depth)
    _finder.packages |= dict.fromkeys(names, max_depth)
    _install()
    if name in ("json", "pickle", "cloudpickle"):
        from tco.deep.c_calls.serialisers import cover_library

        cover_library(name, max_depth)


def complaint_about_compiled(package: ModuleType) -> str | None:
    """One line about the compiled modules that a package is or contains, if there are any."""
    names = sorted(set(_compiled_modules(package)))
    if not names:
        return None
    if names == ["marshal"]:
        return "@stacksafe can't cover marshal, which has a fixed limit on depth"
    listed = ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
    return f"@stacksafe can't cover compiled modules ({listed}); `tco run` gives them a large stack"


def _compiled_modules(package: ModuleType) -> Iterator[str]:
    """Their names, whether they are imported or not."""
    name, suffixes, namespace = package.__name__, tuple(EXTENSION_SUFFIXES), vars(package)
    if str(namespace.get("__file__")).endswith(suffixes) or name in sys.builtin_module_names:
        yield name
    for root in namespace.get("__path__", ()):
        for folder, inner_folders, files in os.walk(root):
            inner_folders[:] = [inner for inner in inner_folders if inner.isidentifier() and inner != "__pycache__"]
            prefix = name + folder.removeprefix(root).replace(os.sep, ".")
            stems = (file.partition(".")[0] for file in files if file.endswith(suffixes))
            yield from (f"{prefix}.{stem}".removesuffix(".__init__") for stem in stems if stem.isidentifier())


def _imported(package: str) -> list[ModuleType]:
    under = (module for key, module in list(sys.modules.items()) if f"{key}.".startswith(f"{package}."))
    return [module for module in under if issubclass(type(module), ModuleType)]


def _homes_of_exports(module: ModuleType, package: str) -> Iterator[str]:
    """Where the functions and classes that a module hands on were written: `attrs.asdict` recurs in `attr`.

    Without `__all__`, only a package or a module with no functions of its own is taken to export what it imports.
    """
    namespace = vars(module)
    listed = namespace.get("__all__")
    if isinstance(listed, list | tuple):
        homes = {_home_of(namespace.get(name)) for name in listed}
    elif "__path__" in namespace or module.__name__ not in map(_home_of, reversed([*namespace.values()])):
        public = (_home_of(value) for name, value in list(namespace.items()) if not name.startswith("_"))
        homes = {home for home in public if not _is_std(home)}
    else:
        return
    for home in filter(None, homes):
        top = home.partition(".")[0]
        if top not in ("tco", "builtins", "__main__"):
            yield home if top == package or _is_std(home) else top


def _home_of(value: object) -> str:
    if issubclass(type(value), type):
        home = type.__dict__["__dict__"].__get__(value).get("__module__")
    else:
        home = next((function.__globals__.get("__name__") for function in functions_in(value)[-1:]), None)
    return home if type(home) is str else ""


def _is_std(name: str) -> bool:
    return name.partition(".")[0] in sys.stdlib_module_names


def protect_imports(test: Callable[[ModuleSpec], bool], max_depth: int) -> None:
    """Each module that is imported from now on, if it passes the test."""
    _finder.tests.append((test, max_depth))
    _install()


def _install() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
