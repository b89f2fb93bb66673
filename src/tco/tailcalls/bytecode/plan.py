"""The bytecode backend, as the runtime sees it."""

from __future__ import annotations

from types import CodeType

from tco.analysis.bytecode_calls import in_source_order
from tco.core.verdicts import Refusal
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.frame_readers import frame_reader
from tco.tailcalls.bytecode.fusing import fuse
from tco.tailcalls.runtime.plans import Group, Member, Options, Plan


class BytecodePlan(Plan):
    backend = "bytecode"

    def __init__(self, code: CodeType, options: Options) -> None:
        body = Body(code.replace())  # Kept until the first rewrite, so it must not keep `code` alive.
        super().__init__(code, options, in_source_order(body.found))
        if self.tail_calls and (reader := frame_reader(body)):
            raise Refusal(f"it reads its own frame through `{reader}`")
        # A comprehension whose variable hides a free one puts a new cell in its slot, which only a call would undo.
        self.loops = self.hosts = not any(each.op == "MAKE_CELL" and each.arg.free for each in body.statements)
        self.shares = self.loops
        # A guest's own handler would see the host's name in the traceback, and its variables may be renamed.
        self.guest = not code.co_cellvars and not body.catches and not body.may_read_unbound()
        self._may_catch_closing = bool(self.kind) and body.catches
        self._unused_bodies = [body]

    def write_entry(self, group: Group) -> CodeType:
        body = self._body()
        if not self.tail_calls and not self.options.strict:
            return self.code
        if self._may_catch_closing:
            # A caller raises GeneratorExit again after its callee has caught it, so one has to stay.
            group = Group((Member(self),))
        return fuse(group, [body], self.options.history, in_step=False)[0]

    def write_step(self, group: Group, history: int) -> tuple[CodeType, list[int]]:
        bodies = [each.plan._body() for each in group.members if isinstance(each.plan, BytecodePlan)]
        return fuse(group, bodies, history, in_step=True)

    def _body(self) -> Body:
        """A rewrite uses up its body. The first gets the one from the analysis."""
        try:
            return self._unused_bodies.pop()
        except IndexError:
            return Body(self.code)
