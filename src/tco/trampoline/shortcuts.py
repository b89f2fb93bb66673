"""Rewrite the body of a `@trampolined` function, to spare its two dearest steps. Only the interpreter sees the result.

    yield f(x)    If `f` is trampolined, this calls its body. The description that `f(x)` makes would run once, at once.
    return v      This yields `slice(Returned, v)`, since `send` reports a return only by raising StopIteration.

`return (yield step)` stays as it is, for `tail_yields` to find.
"""

from __future__ import annotations

from itertools import pairwise
from types import CodeType, FunctionType

from tco.assembler import versions
from tco.assembler.codec import decode
from tco.assembler.flow import Flow, maker
from tco.assembler.instructions import Instruction, Replacements, Writer, label
from tco.assembler.verify import assemble
from tco.trampoline.steps import Returned

_AFTER_YIELD = 1
"""In the low bits of `RESUME`'s argument, as against `yield from`."""


def with_shortcuts(code: CodeType, describer: CodeType) -> CodeType:
    """Raises `Refusal` if it can't. A function whose code is `describer` has its `QuickBody` in `_trampolined_body`."""
    instructions = decode(code)
    flow = Flow(instructions)
    pauses = [pair for pair in pairwise(instructions) if pair[0].op == "YIELD_VALUE" and pair[0] in flow.stacks]
    plain_pauses = [(pause, resume) for pause, resume in pauses if resume.arg & 3 == _AFTER_YIELD]
    ends = {pause: _return_after(resume, flow) for pause, resume in plain_pauses}
    changes: Replacements = {}
    for call, following in pairwise(instructions):
        if call.op == "CALL" and following in ends and not ends[following]:
            changes[call] = _calling_the_body(call, flow, describer)
    for each in flow.stacks if plain_pauses else ():
        if each.op == "RETURN_VALUE" and each not in ends.values():
            changes[each] = _yielding_the_result(each, *plain_pauses[0])
    rewritten = [new for each in instructions for new in changes.get(each, [each])]
    return assemble(rewritten, code)[0]


def _return_after(resume: Instruction, flow: Flow) -> Instruction | None:
    """The instruction that returns what a `yield` was sent, if nothing else is done with it."""
    each = flow.next[resume]
    while each.op in versions.DOES_NOTHING or each.op == "JUMP":
        each = each.arg if each.op == "JUMP" else flow.next[each]
    return each if each.op == "RETURN_VALUE" else None


def _calling_the_body(call: Instruction, flow: Flow, describer: CodeType) -> list[Instruction]:
    depth = call.arg.positional + len(call.arg.keywords) + 2
    if versions.NULL_UNDER_CALLEE:
        lower = maker(flow.stacks[call][-depth])
        if not lower or lower.op != "PUSH_NULL":  # A method call, whose callee may be in either slot.
            return [call]
        depth -= 1
    write, current, stale, done = Writer(call), label(), label(), label()
    versions.start_call(write, type)
    write("COPY", depth + 2)
    write.call(1)
    write.jump_if_is(FunctionType, False, done)
    write("COPY", depth)
    write("LOAD_ATTR", "__code__")
    write.jump_if_is(describer, False, done)
    write("COPY", depth)
    write("LOAD_ATTR", "_trampolined_body")
    write("COPY", 1)
    write("POP_JUMP_IF_NONE", stale)
    _jump_if_changed(write, "code", stale)
    write("COPY", 1)
    write("LOAD_ATTR", "arity")
    write.jump_if_is(call.arg.positional, True, current)
    _jump_if_changed(write, "defaults", stale)
    _jump_if_changed(write, "kwdefaults", stale)
    write.place(current)
    write("LOAD_ATTR", "copy")
    write("SWAP", depth + 1)
    write.place(stale)
    write("POP_TOP")
    return [*write.instructions, done, call]


def _jump_if_changed(write: Writer, part: str, target: Instruction) -> None:
    """With a `QuickBody` on top of the stack, test `body.function.__part__ is body.part`."""
    write("COPY", 1)
    write("LOAD_ATTR", "function")
    write("LOAD_ATTR", f"__{part}__")
    write("COPY", 2)
    write("LOAD_ATTR", part)
    write("IS_OP")
    write("POP_JUMP_IF_FALSE", target)


def _yielding_the_result(end: Instruction, pause: Instruction, resume: Instruction) -> list[Instruction]:
    """`pause` and `resume` are a `yield` of the same body, which shows how this version writes one."""
    write = Writer(end)
    write("LOAD_CONST", Returned)
    write("SWAP", 2)
    write("BUILD_SLICE", 2)
    write(pause.op, pause.arg)
    write(resume.op, _AFTER_YIELD)
    return [*write.instructions, end]
