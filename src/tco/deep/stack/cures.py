"""Telling the user what to protect, when a RecursionError comes from code that isn't."""

from __future__ import annotations

from collections import Counter
from itertools import takewhile
from types import FrameType

from tco.core.frames import entries_from
from tco.deep.check.mark import mark_of

_FEWEST_ROUNDS = 10
"""A function that is on the stack this often is recurring."""
_OVERFLOWS = "maximum recursion depth exceeded", "Stack overflow"
"""How the interpreter's messages start. This package's own go on with a colon, and say what to do themselves."""
_GENERATED = "__create_fn__."
"""How the qualified name starts, in the code of a method that `dataclasses` has written."""
_CURES_IN_C = {
    "pickling": "use stacksafe(pickler.dump) for a Pickler, call stacksafe(pickle) first for pickle.dump and dumps",
    "JSON": "call stacksafe(json) first",
    "comparison": "compare with stacksafe(operator.eq) or the like",
    "repr of": "use stacksafe(repr)",
    "str of": "use stacksafe(str)",
    "compilation": "use stacksafe(compile), stacksafe(eval) or stacksafe(exec)",
    "ast construction": "parse with stacksafe(compile) and ast.PyCF_ONLY_AST",
}
"""By what the interpreter's message says that it was doing."""


def suggest_cure(error: RecursionError, protected: FrameType) -> None:
    """Add a note to an error that is leaving a protected frame, unless it has left one before."""
    message = error.args[0] if type(error) is RecursionError and error.args else None
    if type(message) is not str or not message.startswith(_OVERFLOWS) or message.startswith(f"{_OVERFLOWS[0]}:"):
        return
    notes = getattr(error, "__notes__", [])
    if type(notes) is not list or any(str(note).startswith("@stacksafe") for note in reversed(notes)):
        return
    frames = (entry.tb_frame for entry in entries_from(error.__traceback__) if entry.tb_frame is not protected)
    unprotected = list(takewhile(lambda frame: not mark_of(frame.f_code), frames))
    if cure := _cure_in_python(unprotected, protected) or _cure_in_c(message):
        error.add_note(f"@stacksafe doesn't cover {cure}, or start the program with `tco run`")


def _cure_in_python(frames: list[FrameType], protected: FrameType) -> str | None:
    named = [frame for frame in frames if not frame.f_code.co_name.endswith(("genexpr>", "comp>"))]
    rounds = Counter(id(frame.f_code) for frame in named)
    culprit = max(named, key=lambda frame: rounds[id(frame.f_code)], default=None)
    if culprit is None or rounds[id(culprit.f_code)] < _FEWEST_ROUNDS:
        return None
    if owner := _class_with_generated_method(named, rounds):
        return f"the methods of `{owner.__qualname__}`, which recurred: put @stacksafe on that class"
    name, module = culprit.f_code.co_qualname, str(culprit.f_globals.get("__name__"))
    if culprit.f_globals is protected.f_globals or module == "__main__":
        return f"`{name}`, which recurred: decorate it too"
    return f"`{module}.{name}`, which recurred: call stacksafe({module.partition('.')[0]}) first"


def _class_with_generated_method(frames: list[FrameType], rounds: Counter[int]) -> type | None:
    """That of a recurring method which has no source to decorate, such as the `__eq__` of a dataclass."""
    for frame in frames:
        if frame.f_code.co_qualname.startswith(_GENERATED) and rounds[id(frame.f_code)] >= _FEWEST_ROUNDS:
            return type(frame.f_locals["self"]) if "self" in frame.f_locals else None
    return None


def _cure_in_c(message: str) -> str | None:
    return next((f"this recursion inside C: {cure}" for clue, cure in _CURES_IN_C.items() if clue in message), None)
