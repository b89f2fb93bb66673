"""The AST backend, as the runtime sees it. It knows nothing of opcodes, so it serves on any interpreter."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from tco.core.callees import Callee
from tco.core.verdicts import Refusal, source_order
from tco.tailcalls.ast.body import Body
from tco.tailcalls.ast.locate import locate, offer
from tco.tailcalls.ast.rewrite import Rewrite
from tco.tailcalls.runtime.plans import Convention, CopyCode, CopyMark, Options, Plan

_UNPROVEN = "its source compiles to other code in this process"


class AstPlan(Plan):
    """Rewrites one function by compiling a changed copy of its syntax tree."""

    backend = "ast"

    def __init__(self, code: CodeType, options: Options) -> None:
        with _refusing_deep_trees():
            body = self._body = Body(locate(code.replace()))  # A copy, since a plan must not keep `code` alive.
        calls = sorted(body.calls.values(), key=source_order)
        super().__init__(code, options, calls, [*body.tail_calls.values()])
        # Each call needs its own cells, and its own frame if it looks at that.
        self.can_jump = not code.co_cellvars and not body.reads_frame

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the module's source too: a function that is pickled by value needs it, and so do its partners."""
        return _unpickled, (self.options, self.code, self._body.definition.module_text)

    def write_entry(self, jumps: set[Callee]) -> CodeType:
        if not self.calls and not self.options.strict:
            return self.code
        if self.kind and self._body.catches:  # A caller raises GeneratorExit again after its callee has caught it.
            jumps = set()
        with _refusing_deep_trees():
            return Rewrite(self, self._body, jumps, None).entry()

    def write_copy(self, convention: Convention) -> CopyCode:
        with _refusing_deep_trees():
            code = Rewrite(self, self._body, self.self_jumps(convention.setting.options), convention).copy()
        return CopyCode(self.marked(code, CopyMark([self.code], [0])), is_self_contained=False)


def _unpickled(options: Options, code: CodeType, module_text: str) -> Plan:
    offer(code.co_filename, module_text)
    try:
        return options.plan(code)
    except Refusal:  # As under another `-O` level.
        return _Unproven(code, options, [], [])


class _Unproven(Plan):
    """The plan of an unpickled entry whose source doesn't compile to its code here. It jumps, but has no copy."""

    backend = "ast"

    def write_entry(self, jumps: set[Callee]) -> CodeType:
        raise Refusal(_UNPROVEN)

    def write_copy(self, convention: Convention) -> CopyCode:
        raise Refusal(_UNPROVEN)


@contextmanager
def _refusing_deep_trees() -> Iterator[None]:
    """Turn a RecursionError into a refusal, which is remembered, unless the caller has used up the stack."""
    try:
        yield
    except RecursionError:
        try:
            sys._getframe(sys.getrecursionlimit() // 2)
        except ValueError:
            raise Refusal("its source is too deeply nested to compile again") from None
        raise
