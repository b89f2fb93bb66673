"""Having the workers of `multiprocessing` and of joblib start as `tco run` does. One that is forked needs nothing."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from tco.deep.run.launch import Launch
from tco.deep.run.patches import Patch

_SIGNS_OF_A_WORKER = "spawn_main", "forkserver", "popen_loky"
"""The same functions start resource trackers too, which run none of the program."""


def worker_patches(launch: Launch) -> dict[str, Patch]:
    """For each module that starts workers, a patch to the function through which their command passes."""
    if sys.platform == "win32":
        own = {"multiprocessing.spawn": partial(_cover_result, launch)}
        loky = {"popen_loky_win32": partial(_cover_result, launch)}
    else:
        own = {"multiprocessing.util": partial(_cover_argument, launch, "spawnv_passfds", 1)}
        loky = {"fork_exec": partial(_cover_argument, launch, "fork_exec", 0)}
    homes = "loky.backend", "joblib.externals.loky.backend"
    return {**own, **{f"{home}.{name}": patch for home in homes for name, patch in loky.items()}}


def _cover_result(launch: Launch, module: Any) -> None:
    command_line = module.get_command_line
    module.get_command_line = lambda *arguments, **named: _covered(launch, command_line(*arguments, **named))


def _cover_argument(launch: Launch, function_name: str, position: int, module: Any) -> None:
    start = getattr(module, function_name)

    def start_covered(*arguments: Any, **named: Any) -> Any:
        command = _covered(launch, arguments[position])
        return start(*arguments[:position], command, *arguments[position + 1 :], **named)

    setattr(module, function_name, start_covered)


def _covered(launch: Launch, command: list[Any]) -> list[Any]:
    """A worker's command, with its `-c` or `-m` run by way of `program.run_worker`."""
    at = next((at for at, word in enumerate(command) if isinstance(word, str) and word in ("-c", "-m")), None)
    if at is None or not any(sign in command[at + 1] for sign in _SIGNS_OF_A_WORKER):
        return command
    source = launch.source("run_worker", f"first, {command[at]!a}, {command[at + 1]!a}")
    return [*command[:at], "-c", source, *command[at + 2 :]]
