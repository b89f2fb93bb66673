"""The bytecode backend, as the runtime sees it."""

from __future__ import annotations

from functools import cached_property
from types import CodeType

from tco.analysis.bytecode_calls import in_source_order
from tco.analysis.ownership import TailCall
from tco.core.verdicts import Refusal
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.frame_readers import frame_reader
from tco.tailcalls.bytecode.guests import can_be_guest
from tco.tailcalls.bytecode.rewrite import write_copy, write_entry
from tco.tailcalls.runtime.plans import Convention, CopyCode, Group, Options, Plan


class BytecodePlan(Plan):
    backend = "bytecode"

    def __init__(self, code: CodeType, options: Options) -> None:
        body = Body(code.replace())  # A copy, since a plan must not keep `code` alive.
        bindings = body.values.bindings(body.found)
        super().__init__(code, options, in_source_order(body.found), [*body.tail_calls.values()], bindings)
        self._reader = frame_reader(body)
        if self.tail_calls:
            self._require_hidden_variables()
        # A comprehension whose variable hides a free one puts a new cell in its slot, which only a call would undo.
        hides_cell = "MAKE_CELL" in body.ops and any(
            each.op == "MAKE_CELL" and each.arg.free for each in body.statements
        )
        self.can_jump_to_itself = self.can_host = not hides_cell
        self._first_body = [body]
        """A body takes much memory, so only the first rewrite gets the one from the analysis."""

    @cached_property
    def can_be_guest(self) -> bool:  # type: ignore[override]
        return can_be_guest(self._body())

    def takes_jump(self, site: TailCall, is_bound: bool) -> bool:
        """A call that reads as one to a method gets no other jump, which would make its receiver seem fresh."""
        if site.shape and site.call.callee.attribute and not is_bound and self.code.co_varnames[:1] == ("self",):
            return site.shape.positional + len(site.shape.keywords) >= self.code.co_argcount
        return super().takes_jump(site, is_bound)

    def write_entry(self, group: Group) -> CodeType:
        body = self._body()
        if not self.calls and not self.options.strict:
            return self.code
        # A caller raises GeneratorExit again after its callee has caught it, so one has to stay.
        return write_entry(self.alone(may_jump=False) if self.kind and body.catches else group, body)

    def write_copy(self, group: Group, convention: Convention) -> CopyCode:
        self._require_hidden_variables()
        bodies = [each.plan._body() for each in group.members if isinstance(each.plan, BytecodePlan)]
        return write_copy(group, bodies, convention)

    def _require_hidden_variables(self) -> None:
        if self._reader:
            raise Refusal(f"it reads its own frame through `{self._reader}`")

    def _body(self) -> Body:
        try:
            return self._first_body.pop()
        except IndexError:
            return Body(self.code)
