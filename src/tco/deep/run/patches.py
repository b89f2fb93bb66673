"""Changing a module once the program imports it. Most never do, and importing one ahead of time would be slow."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Patch = Callable[[Any], None]


def patch_on_import(patches: dict[str, Patch]) -> None:
    """Apply each patch to the module of that name, now or when it has been imported."""
    for name in patches.keys() & sys.modules.keys():
        patches[name](sys.modules[name])
    sys.meta_path.insert(0, _Watcher(patches))


class _Watcher:
    def __init__(self, patches: dict[str, Patch]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._patches else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                del loader.exec_module  # A zip file's loader serves other modules too.
                execute(module)
                self._patches[name](module)

            loader.exec_module = execute_and_patch
        return spec
