"""Having the processes that `multiprocessing` spawns start as `tco run` does. Those that it forks need nothing."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from tco.deep import system
from tco.deep.run.launch import Launch

_SPAWN = "multiprocessing.spawn"


def cover_workers(launch: Launch) -> None:
    """Most programs never import `multiprocessing`, which is slow to import, so this waits until one does."""
    if _SPAWN in sys.modules:
        _patch(sys.modules[_SPAWN], launch)
    else:
        sys.meta_path.insert(0, _Watcher(launch))


class _Watcher:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _SPAWN else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                _patch(module, self._launch)

            loader.exec_module = execute_and_patch
        return spec


def _patch(spawn: Any, launch: Launch) -> None:
    command_line, start = spawn.get_command_line, spawn.util.spawnv_passfds

    def covered(words: list[Any]) -> list[Any]:
        at = words.index("-c") + 1 if "-c" in words else 0
        if not at or not any(entry in words[at] for entry in ("spawn_main", "forkserver")):
            return words
        return [*words[:at], f"{launch.source('prepare_worker')}\n{words[at]}", *words[at + 1 :]]

    def start_covered(path: Any, words: list[Any], descriptors: Any) -> Any:
        with system.main_stacks_of(launch.stack):
            return start(path, covered(words), descriptors)

    if sys.platform == "win32":
        spawn.get_command_line = lambda **named: covered(command_line(**named))
    else:  # The fork server is started in this way too.
        spawn.util.spawnv_passfds = start_covered
