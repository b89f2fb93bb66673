"""`json`, `pickle` and `cloudpickle`, whose recursion is in C, made to work at any depth.

A deep call is made twice, as `inside_c` describes. What is done here is to keep a file from noticing.
"""

from __future__ import annotations

import io
import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from importlib import import_module
from itertools import tee
from types import FunctionType, SimpleNamespace
from typing import Any
from zlib import crc32

from tco.deep.c_calls.helper_thread import call_on_large_stack
from tco.deep.c_calls.inside_c import AnyCallable, is_covered, like, ran_out_of_stack, retrying, within_the_c_stack
from tco.deep.check.hidden import hidden

_ROOM_FOR_A_HOOK = 40
_NESTED = [reduce(lambda inner, _: [inner], range(_ROOM_FOR_A_HOOK), list[Any]()) for _ in range(2)]
"""Comparing these takes that many calls through C."""


def cover_library(name: str, max_depth: int) -> None:
    """`json.dump` needs nothing here: it recurs in Python. `json.load` has read all of its file before it starts."""
    if name == "json":
        import json

        for owner, key, make in (
            (json.encoder, "c_make_encoder", _encoders),
            (json.JSONDecoder, "raw_decode", _decoding),
        ):
            if original := _uncovered(vars(owner)[key]):
                setattr(owner, key, like(original, make(original, max_depth)))
        return
    covers: dict[int, AnyCallable] = {}
    for module in filter(None, [import_module(name), sys.modules.get(f"{name}.{name}")]):
        for key in _COVERS.keys() & vars(module).keys():
            original = _uncovered(getattr(module, key))
            cover = covers.setdefault(id(original), like(original, _COVERS[key](original, max_depth)))
            cover.__module__ = name  # So that it is found when it is pickled by name.
            setattr(module, key, cover)


def cover_of(function: Any, max_depth: int) -> AnyCallable | None:
    """For one of a pickling library's functions, given by itself."""
    make = _COVERS.get(function.__name__)
    return make and like(function, make(function, max_depth))


def _uncovered(function: Any) -> Any:
    return function.__wrapped__ if is_covered(function) else function


class _Once:
    """A hook that is not asked again what the first attempt has asked it."""

    def __init__(self, callback: Callable[[Any], Any]) -> None:
        self._callback = callback
        self._answers: list[Any] = []

    @hidden
    def first(self, value: Any) -> Any:
        self._answers.append(self._callback(value))
        return self._answers[-1]

    def forget(self) -> None:
        self._answers.clear()

    def second(self) -> Callable[[Any], Any]:
        answers = self._answers[::-1]
        return hidden(lambda value: answers.pop() if answers else self._callback(value))


class _Default(_Once):
    """`json`'s hook. `markers` has the objects that are open, unless the encoder doesn't check for cycles."""

    def __init__(self, callback: Callable[[Any], Any], markers: dict[int, object] | None) -> None:
        self._callback, self._answers, self._markers = callback, [], markers

    @hidden
    def first(self, value: Any) -> Any:
        if self._markers is None or len(self._markers) > _ROOM_FOR_A_HOOK:
            operator.eq(*_NESTED)  # The attempt has to run out of stack here, and not halfway through the hook.
        answer = self._callback(value)
        self._answers.append(answer)
        return answer


def _encoders(make: AnyCallable, max_depth: int) -> AnyCallable:
    """For `json`'s maker of C encoders. `default` may use up an iterator or note what it has seen, so it runs once."""
    attempt, refuse = within_the_c_stack(operator.call), sys.modules["json"].JSONEncoder.default

    def make_encoder(markers: Any, default: Any, *options: Any) -> AnyCallable:
        once = None if getattr(default, "__func__", None) is refuse else _Default(default, markers)
        return partial(
            encode, make(markers, once.first if once else default, *options), once, markers, default, options
        )

    @hidden
    def encode(first: AnyCallable, once: _Once | None, markers: Any, default: Any, options: Any, *given: Any) -> Any:
        try:
            return attempt(first, *given)
        except Exception as error:
            if not ran_out_of_stack(error):
                raise
            replay = once.second() if once else default
        finally:
            if once:
                once.forget()
        if markers:
            markers.clear()
        return call_on_large_stack(partial(make(markers, replay, *options), *given), max_depth)

    return make_encoder


def _decoding(raw_decode: AnyCallable, max_depth: int) -> AnyCallable:
    """For `JSONDecoder.raw_decode`. A hook may count or register what it makes, so it runs once for each object."""
    without_hooks, attempt = retrying(raw_decode, max_depth), within_the_c_stack(raw_decode)
    make_scanner = sys.modules["json.scanner"].c_make_scanner
    settings = [name for name in dir(make_scanner) if not name.startswith("_")]
    hooks = [name for name in settings if name.endswith("_hook")]
    hooks_of, none = operator.attrgetter(*hooks) if hooks else None, (None,) * len(hooks)

    def decoder_like(scanner: object, others: dict[str, AnyCallable]) -> object:
        context = SimpleNamespace(**{name: getattr(scanner, name) for name in settings} | others)
        return SimpleNamespace(scan_once=make_scanner(context))

    @hidden
    def call(decoder: Any, /, *given: Any, **named: Any) -> Any:
        scanner = decoder.scan_once
        if type(scanner) is not make_scanner or not hooks_of or hooks_of(scanner) == none:
            return without_hooks(decoder, *given, **named)
        once = {name: _Once(hook) for name, hook in zip(hooks, hooks_of(scanner), strict=True) if hook is not None}
        try:
            return attempt(decoder_like(scanner, {name: each.first for name, each in once.items()}), *given, **named)
        except RecursionError:
            again = decoder_like(scanner, {name: each.second() for name, each in once.items()})
        return call_on_large_stack(partial(raw_decode, again, *given, **named), max_depth)

    return call


def _dumps(dumps: AnyCallable, max_depth: int) -> AnyCallable:
    attempt, is_cloudpickle = within_the_c_stack(dumps), type(dumps) is FunctionType

    @hidden
    def call(*given: Any, **named: Any) -> Any:
        if is_cloudpickle and len(given) == 3:  # It takes the callback by position too.
            given, named["buffer_callback"] = given[:-1], given[-1]
        once = _calling_back_once(named) if named else None
        try:
            return attempt(*given, **named)
        except Exception as error:
            if not ran_out_of_stack(error):
                raise
        return call_on_large_stack(partial(dumps, *given, **_for_second_attempt(named, once)), max_depth)

    return call


def _calling_back_once(named: dict[str, Any]) -> _Once | None:
    if named.get("buffer_callback") is None:
        return None
    once = _Once(named["buffer_callback"])
    named["buffer_callback"] = once.first
    return once


def _for_second_attempt(named: dict[str, Any], once: _Once | None) -> dict[str, Any]:
    return named | {"buffer_callback": once.second()} if once else named


class _Written:
    """Passes writes on, and remembers enough to recognise them. The last is summed late: it is usually the only one."""

    __slots__ = ("checksum", "forward", "last", "size")
    checksum: int
    forward: Callable[[Any], Any]
    last: Any
    size: int

    def write(self, data: Any) -> Any:
        if self.last is not None:
            self.sum_last()
        self.last = data
        return self.forward(data)

    def sum_last(self) -> None:
        view = self.last.raw() if hasattr(self.last, "raw") else memoryview(self.last)  # It may be a PickleBuffer.
        self.checksum, self.size, self.last = crc32(view, self.checksum), self.size + view.nbytes, None


def _dump(dump: AnyCallable, max_depth: int) -> AnyCallable:
    attempt, is_cloudpickle = within_the_c_stack(dump), type(dump) is FunctionType

    @hidden
    def call(obj: Any, file: Any, *given: Any, **named: Any) -> Any:
        if is_cloudpickle and len(given) == 2:
            given, named["buffer_callback"] = given[:-1], given[-1]
        written = _Written()
        try:
            written.forward = file.write
        except AttributeError:
            written = file  # For the library to raise its own error.
        else:
            written.last, written.checksum, written.size = None, 0, 0
        once = _calling_back_once(named) if named else None
        try:
            return attempt(obj, written, *given, **named) if given or named else attempt(obj, written)
        except Exception as error:
            if not ran_out_of_stack(error):
                raise
        whole = io.BytesIO()
        call_on_large_stack(partial(dump, obj, whole, *given, **_for_second_attempt(named, once)), max_depth)
        return _write_the_rest(written, whole.getvalue())

    return call


def _write_the_rest(written: _Written, whole: bytes) -> None:
    if written.last is not None:
        written.sum_last()
    if crc32(memoryview(whole)[: written.size]) != written.checksum:
        from pickle import PicklingError

        raise PicklingError(
            "this object is too deep to pickle in one attempt, and gave other bytes the second time than those that "
            "are already in the file; write the result of `dumps` instead"
        )
    written.forward(whole[written.size :])


class _Read:
    """Passes reads on, and keeps what they took from the file. After `rewind`, that is given out first."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._taken: list[bytes] = []
        self._again = io.BytesIO()
        if hasattr(file, "peek"):
            self.peek = file.peek

    def rewind(self) -> None:
        self._again = io.BytesIO(b"".join(self._taken))
        vars(self).pop("peek", None)

    def read(self, size: int) -> bytes:
        data = self._again.read(size)
        if len(data) < size:
            self._taken.append(self._file.read(size - len(data)))
            return data + self._taken[-1] if data else self._taken[-1]
        return data

    def readline(self) -> bytes:
        data = self._again.readline()
        if not data.endswith(b"\n"):
            self._taken.append(self._file.readline())
            return data + self._taken[-1] if data else self._taken[-1]
        return data


def _load(load: AnyCallable, max_depth: int) -> AnyCallable:
    """Unpickling recurs only in what it calls, such as the `__hash__` of a deep key."""
    attempt = within_the_c_stack(load)

    @hidden
    def call(file: Any, **named: Any) -> Any:
        kind = type(file)
        if kind is io.BytesIO or (kind is io.BufferedReader and type(file.raw) is io.FileIO and file.seekable()):
            start = file.tell()  # Nothing can tell that these were read again, and it saves keeping a copy.
        elif hasattr(file, "read") and hasattr(file, "readline"):
            file = _Read(file)
        again = _sharing_buffers(named) if named else named
        try:
            return attempt(file, **named) if named else attempt(file)
        except RecursionError:
            file.rewind() if type(file) is _Read else file.seek(start)
        return call_on_large_stack(partial(load, file, **again), max_depth)

    return call


def _loads(loads: AnyCallable, max_depth: int) -> AnyCallable:
    attempt = within_the_c_stack(loads)

    @hidden
    def call(*given: Any, **named: Any) -> Any:
        again = _sharing_buffers(named) if named else named
        try:
            return attempt(*given, **named)
        except RecursionError:
            pass
        return call_on_large_stack(partial(loads, *given, **again), max_depth)

    return call


def _sharing_buffers(named: dict[str, Any]) -> dict[str, Any]:
    """The keywords for a second attempt. `buffers` may be an iterator."""
    again = named.copy()
    if named.get("buffers") is not None:
        named["buffers"], again["buffers"] = tee(named["buffers"])
    return again


_COVERS = {"dump": _dump, "dumps": _dumps, "load": _load, "loads": _loads}
