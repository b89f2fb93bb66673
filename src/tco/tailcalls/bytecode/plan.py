"""The bytecode backend, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial
from types import CodeType, FunctionType

from tco.analysis.bytecode_calls import in_source_order
from tco.analysis.leftovers import Variables
from tco.core.callees import Callee
from tco.core.verdicts import Refusal
from tco.tailcalls.bytecode.body import Body
from tco.tailcalls.bytecode.frame_readers import frame_reader
from tco.tailcalls.bytecode.fusing import fuse
from tco.tailcalls.bytecode.layout import Member
from tco.tailcalls.bytecode.rewrite import Arrival, write_copy, write_entry
from tco.tailcalls.runtime.forms import Form
from tco.tailcalls.runtime.plans import Convention, CopyCode, Fusion, Options, Plan, Setting


class BytecodePlan(Plan):
    """Rewrites one function's instructions. It needs no source."""

    backend = "bytecode"

    def __init__(self, code: CodeType, options: Options) -> None:
        body = Body(code.replace())  # A copy, since a plan must not keep `code` alive.
        super().__init__(code, options, in_source_order(body.found), [*body.tail_calls.values()])
        self._reader = frame_reader(body)
        if self.tail_calls:
            self._require_hidden_variables()
        # A comprehension whose variable hides a free one puts a new cell in its slot, which only a call would undo.
        self.can_jump = "MAKE_CELL" not in body.ops or not any(
            statement.op == "MAKE_CELL" and statement.arg.free for statement in body.statements
        )
        self._unused_bodies = [body]
        """A body takes much memory, so only the first rewrite gets the one from the analysis."""

    def write_entry(self, jumps: set[Callee]) -> CodeType:
        body = self.new_body()
        if not self.calls and not self.options.strict:
            return self.code
        if self.kind and body.catches:  # A caller raises GeneratorExit again after its callee has caught it.
            jumps = set()
        return write_entry(self._member(body, jumps))

    def write_copy(self, convention: Convention) -> CopyCode:
        """A private copy for a convention, shared with any other that comes to the same for this function."""
        self._require_hidden_variables()
        setting, form = convention.setting, convention.form
        lent = self._variables.lets_go_of(form.shape, form.lent)
        arrival = Arrival(lent, self._variables.numbers_given(form.shape, form.disposable))
        key = setting, Form(form.arguments, form.early_keywords), arrival
        return self.profile.copy(key, partial(self._write_copy, *key))

    def fusion(self, function: FunctionType, values: Iterable[object]) -> Fusion | None:
        return fuse(function, self, values)

    def new_body(self) -> Body:
        try:
            return self._unused_bodies.pop()
        except IndexError:
            return Body(self.code)

    @cached_property
    def _variables(self) -> Variables:
        body = self.new_body()
        variables = body.variables
        self._unused_bodies.append(body)
        return variables

    def _write_copy(self, setting: Setting, form: Form, arrival: Arrival) -> CopyCode:
        return write_copy([self._member(self.new_body(), self.self_jumps(setting.options))], 0, setting, form, arrival)

    def _member(self, body: Body, jumps: set[Callee]) -> Member:
        return Member(self, body, tuple((callee, 0) for callee in jumps))

    def _require_hidden_variables(self) -> None:
        if self._reader:
            raise Refusal(f"it reads its own frame through `{self._reader}`")
