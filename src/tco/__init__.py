"""Recursion that is safe at any depth, at the speed of a loop."""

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
    from tco.calls import TailCallError, TailCallWarning
    from tco.decorator import tco
    from tco.explanation import explain
    from tco.heap import stacksafe
    from tco.trampoline import Trampoline, trampolined
    from tco.unoptimised import original
else:
    _HOMES = {
        "TailCallError": "calls",
        "TailCallWarning": "calls",
        "Trampoline": "trampoline",
        "explain": "explanation",
        "original": "unoptimised",
        "stacksafe": "heap",
        "tco": "decorator",
        "trampolined": "trampoline",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"tco.{_HOMES[name]}", fromlist=[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
