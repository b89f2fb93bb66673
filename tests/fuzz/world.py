"""What a generated program can touch, and the ordered log of everything that it does."""

import gc
import re
import sys
import zlib
from contextlib import contextmanager
from contextvars import Context, ContextVar
from functools import partial, singledispatch
from itertools import count, groupby
from traceback import walk_tb
from types import CoroutineType, FunctionType, GeneratorType, MethodType, SimpleNamespace
from weakref import ref

from tiers import forced

from tco.core.flags import KIND

_VARIABLE = ContextVar("variable", default="unset")
_ADDRESS = re.compile(" at 0x[0-9a-f]+")  # Python's errors may show one, and it differs from run to run.


class Oops(Exception):
    pass


class Stop(BaseException):
    pass


class Box:
    """A new object on the heap, whose digest depends on everything that went into it."""

    __slots__ = ("__weakref__", "digest")

    def __init__(self, value):
        self.digest = zlib.crc32(show(value).encode())

    def __add__(self, value):
        return Box(value)


def show(value, depth=4):
    kind = type(value)
    if value is None or kind in (int, bool):
        return repr(value)
    if kind is str:
        return _ADDRESS.sub("", repr(value))
    if kind is Box:
        return f"Box({value.digest})"
    if not depth:
        return "..."
    if kind in (tuple, list, dict):
        items = value.items() if kind is dict else value
        return f"{kind.__name__}({', '.join([show(item, depth - 1) for item in items])})"
    if isinstance(value, BaseException):
        parts = value.args, getattr(value, "name", None), value.__context__, value.__cause__, value.__suppress_context__
        return f"{kind.__name__}({', '.join([show(part, depth - 1) for part in parts])})"
    return value.__qualname__ if kind in (FunctionType, MethodType, GeneratorType, CoroutineType) else kind.__name__


class Effects:
    """`E[value]` logs a value and gives it back. It is no call, so a function that uses it can still be fused."""

    def __init__(self, log):
        self._log = log

    def __getitem__(self, value):
        self._log(show(value))
        return value

    @property
    def handled(self):
        return self[show(sys.exception())]

    @property
    def context(self):
        return self[_VARIABLE.get()]

    @context.setter
    def context(self, value):
        _VARIABLE.set(value)


class Fuel:
    """Counts down. Each function takes from it as it starts, which is the moment to look at the stack."""

    def __init__(self, log, watch):
        self.left, self._log, self._watch = 0, log, watch

    def __iter__(self):
        return self

    def __next__(self):
        frame = sys._getframe(1)
        self._log(f"start at line {frame.f_lineno}")
        self._watch(frame)
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left + 1


class Pause:
    def __init__(self, value):
        self.value = value

    def __await__(self):
        return (yield self.value)


class Stream:
    def __init__(self, value):
        self.values = [value, Box(value)]

    def __aiter__(self):
        return self

    async def __anext__(self):
        if not self.values:
            raise StopAsyncIteration
        return await Pause(self.values.pop())


class Manager:
    def __init__(self, effects, value, swallows):
        self.effects, self.value, self.swallows = effects, value, swallows

    def __enter__(self):
        return self.effects["enter", self.value]

    def __exit__(self, kind, error, traceback):
        self.effects["exit", self.value, error]
        return self.swallows

    async def __aenter__(self):
        return self.__enter__(), await Pause("entering")

    async def __aexit__(self, *details):
        return self.__exit__(*details)


class Finalised:
    def __init__(self, finalise):
        self._finalise = finalise

    def __del__(self):
        self._finalise()


def names_in(code):
    return set(code.co_names).union(*(names_in(inner) for inner in code.co_consts if type(inner) is type(code)))


def with_ends_sorted(log, after=""):
    """A log in which objects that end together come in one order, if the entry before them has some text."""
    result = []
    for are_ends, entries in groupby(log, lambda entry: type(entry) is str and is_end(entry)):
        is_sorted = are_ends and (not after or (result and after in result[-1]))
        together = list(entries)
        result += sorted(together) if is_sorted else together
    return result


def is_end(entry):
    """Whether an entry of the log is an object's end."""
    return type(entry) is str and entry.startswith("end of")


def _effects_in(log):
    """A place in the log. Ends are not counted, since a result that a frame drops may end elsewhere among them."""
    return len(log) - sum(map(is_end, log))


def _note_end(ends, name, log):
    ends[name] = _effects_in(log)


class Pool:
    """`POOL / n` and `POOL[n]` each make an object."""

    def __init__(self, make):
        self._make = make

    def __getitem__(self, n):
        return self._make(n)

    __truediv__ = __getitem__


def instance(function):
    """An object whose `__call__` is a function, or the function of a method."""
    if type(function) is not MethodType or isinstance(function.__self__, type):
        return type("Instance", (), {"__call__": staticmethod(function)})()
    return type("Instance", (type(function.__self__),), {"__call__": function.__func__})()


def dispatched(function):
    """It takes an extra first argument to dispatch on."""
    dispatcher = singledispatch(_without_first)
    dispatcher.register(int, partial(_without_first, function))
    return dispatcher


def _without_first(function, _, /, *arguments, **keywords):
    return function(*arguments, **keywords)


class Forward:
    def __init__(self, function):
        self.function = function

    def __call__(self, /, *arguments, **keywords):
        return self.function(*arguments, **keywords)


def _outsiders(effects):
    """Functions from another module, which must see every call."""

    def wrap_plain(function):
        def wrapper(*arguments, **keywords):
            effects["wrapped", arguments, keywords]
            return effects[function(*arguments, **keywords)]

        return wrapper

    def wrap_generator(function):
        def wrapper(*arguments, **keywords):
            effects["wrapped", arguments, keywords]
            return effects[(yield from function(*arguments, **keywords))]

        return wrapper

    def wrap_coroutine(function):
        async def wrapper(*arguments, **keywords):
            effects["wrapped", arguments, keywords]
            return effects[await function(*arguments, **keywords)]

        return wrapper

    def stub_plain(*arguments, **keywords):
        return effects["stub", arguments, keywords]

    def stub_generator(*arguments, **keywords):
        return (yield "stub", arguments, keywords)

    async def stub_coroutine(*arguments, **keywords):
        return await Pause(("stub", arguments, keywords))

    def where(held=lambda: None):
        caller = sys._getframe(1)
        return effects[caller.f_code.co_name, caller.f_lineno, held()]

    def finish(delegate):
        while True:
            try:
                effects[delegate.send(None)]
            except StopIteration as stop:
                return stop.value

    def done(value):
        return effects["done", value]

    return {name: value for name, value in locals().items() if type(value) is FunctionType}


_PROMPTS = {
    "next": lambda delegate: delegate.send(None),
    "send": lambda delegate: delegate.send(Box("sent")),
    "throw": lambda delegate: delegate.throw(Oops("thrown")),
    "throw_exit": lambda delegate: delegate.throw(GeneratorExit()),
    "throw_stop": lambda delegate: delegate.throw(StopIteration("thrown")),
    "close": lambda delegate: delegate.close(),
}


@contextmanager
def unraisable_to(hook):
    previous, sys.unraisablehook = sys.unraisablehook, hook
    try:
        yield
    finally:
        sys.unraisablehook = previous


class World:
    """One run of one program. `decorate(target, **options)` is what `@optimise` does."""

    def __init__(self, code, decorate, watch=lambda frame: None, seeks_ignored_exit=False):
        self.code, self.log, self._kept = code, [], []
        self._debugger, self._seeks_ignored_exit = None, seeks_ignored_exit
        self.ignored_exit_at = None
        """The place in the log at which a delegate first ignored GeneratorExit, if the run seeks that."""
        self.ordered_up_to = None
        """The place in the log after which objects' ends can't be compared, if there is one."""
        self.longest_traceback = 0
        self._names_used = names_in(code)
        self._effects = effects = Effects(self.log.append)
        self._fuel = Fuel(self.log.append, watch)
        self.names = names = {"__name__": "program", "E": effects, "V": Box(None), "fuel": self._fuel}
        names |= {"Oops": Oops, "Stop": Stop, "Box": Box, "Pause": Pause, "Stream": Stream, "Forward": Forward}
        names |= {"Manager": partial(Manager, effects), "Namespace": SimpleNamespace, "partial": partial, "ref": ref}
        names |= {"log": self.log.append, "keep": self._kept.append, "collect": gc.collect, "G": names}
        names |= {"optimise": decorate, "optimise_with_history": partial(decorate, history=2), "reload": self.load}
        self.ends = ends = {}
        """How long the log was when each watched object ended."""
        log, numbers = self.log, count()
        names["Mortal"] = lambda n: Finalised(partial(log.append, f"end of {n}"))
        names["Watched"] = lambda: Finalised(partial(_note_end, ends, f"object {next(numbers)}", log))
        names["POOL"] = Pool(names["Mortal"])
        names |= {"instance": instance, "dispatched": dispatched}
        names |= {"unbound": lambda method: getattr(method, "__func__", method), **_outsiders(effects)}

    def load(self):
        exec(self.code, self.names)

    def run(self):
        """The log, as text."""
        with unraisable_to(self._note_unraisable):
            for start in self.names["STARTS"]:
                with forced(start["tier"]):
                    Context().run(self._start, **start)
        return [entry if type(entry) is str else show(entry) for entry in self.log]

    def _note_unraisable(self, report):
        self.log.append(f"unraisable {show(report.exc_value)}")

    def _start(self, call, fuel, tier, prompts="", traced=False):
        """`prompts` are what to do to a generator or coroutine before running it to its end."""
        self._debugger = self._debug if traced else None
        if self._seeks_ignored_exit:
            self._debugger = self._seek_ignored_exit
        self._fuel.left, self.names["turns"] = fuel, iter(range(fuel, 0, -1))
        first_entry = len(self.log)
        result = self._attempt("call", call)
        if type(result) in (GeneratorType, CoroutineType):
            for prompt in prompts.split():
                self._attempt(prompt, partial(_PROMPTS[prompt], result))
            while result.gi_frame if type(result) is GeneratorType else result.cr_frame:
                self._attempt("next", partial(result.send, None))
        while self._kept:
            self._attempt("kept", self._kept.pop())
        # An early debugger's copy of a frame's variables has an order of its own. And Python makes a RuntimeError of a
        # StopIteration, and their tracebacks share frames that end together.
        if (traced and sys.version_info < (3, 13)) or "throw_stop" in prompts:
            self.log[first_entry:] = with_ends_sorted(self.log[first_entry:])
        self._effects["afterwards", _VARIABLE.get(), sys.exception()]

    def _attempt(self, name, action):
        ends_late = name == "throw_exit" or (name == "throw_stop" and sys.version_info < (3, 12))
        first_entry, tracer = len(self.log), sys.gettrace()
        if ends_late:  # Its traceback keeps the first frame, which jumps reuse.
            self._stop_ordering_at(first_entry)
        try:
            sys.settrace(self._debugger or tracer)
            return self._effects[name, action()][1]
        except BaseException as error:
            if type(error) is KeyboardInterrupt:
                raise
            if name.startswith("throw") and error.__context__ and sys.version_info < (3, 12):
                self._stop_ordering_at(first_entry)  # Python loses the inner entries, whose frames then end early.
            self.longest_traceback = max(self.longest_traceback, sum(1 for _ in walk_tb(error.__traceback__)))
            self.log.append(f"{name} raised {show(error)} at {self._place(name, error)}")
        finally:
            sys.settrace(tracer)

    def _stop_ordering_at(self, entry):
        if {"Mortal", "POOL"} & self._names_used and self.ordered_up_to is None:
            self.ordered_up_to = _effects_in(self.log[:entry])

    def _debug(self, frame, event, argument):
        """A debugger reads the variables of frames that are half rewritten."""
        if frame.f_code.co_filename == self.code.co_filename:
            dict(frame.f_locals)
            return self._debug

    def _seek_ignored_exit(self, frame, event, argument):
        if event == "exception" and frame.f_code.co_flags & KIND and self.ignored_exit_at is None:
            _, error, _ = argument
            if type(error) is RuntimeError and "ignored GeneratorExit" in str(error):
                self.ignored_exit_at = _effects_in(self.log)
        return self._seek_ignored_exit

    def _place(self, name, error):
        """Tracebacks may be shortened, but the innermost of the program's own entries has to be right."""
        if type(error) in (GeneratorExit, RuntimeError):
            return None  # Python raises these in the frame that delegates, which is gone if its call was eliminated.
        if name.startswith("throw") and error.__context__:
            return None  # Python 3.11 itself loses entries when it chains a thrown exception.
        entry, place = error.__traceback__, None
        while entry:
            code = entry.tb_frame.f_code
            # Those two may be decorated, or be on a chain, so that the program's own frame is gone.
            if code.co_filename == self.code.co_filename or code.co_name in ("wrapper", "_without_first"):
                place = code.co_name, entry.tb_lineno
            entry = entry.tb_next
        return place
