"""Recursion that is safe at any depth, without changing what a program means."""

__version__ = "0.1.0"

__all__ = [
    "TailCallError",
    "TailCallWarning",
    "Trampoline",
    "explain",
    "original",
    "stacksafe",
    "tco",
    "trampolined",
]

TYPE_CHECKING = False  # Importing typing would cost more than the rest of `import tco`.
if TYPE_CHECKING:
    from tco.core.verdicts import TailCallError, TailCallWarning
    from tco.deep.install.decorator import stacksafe
    from tco.tailcalls.decorator import tco
    from tco.tailcalls.explanation import explain
    from tco.testing.unoptimised import original
    from tco.trampoline import Trampoline, trampolined
else:
    _HOMES = {
        "TailCallError": "core.verdicts",
        "TailCallWarning": "core.verdicts",
        "Trampoline": "trampoline",
        "explain": "tailcalls.explanation",
        "original": "testing.unoptimised",
        "stacksafe": "deep.install.decorator",
        "tco": "tailcalls.decorator",
        "trampolined": "trampoline",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"tco.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
