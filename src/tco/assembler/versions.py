"""Everything that differs between CPython versions. No other module checks a version.

The rest of the backend sees these instructions in place of each version's own:

    CALL shape              KW_NAMES, PRECALL, CALL, CALL_KW
    LOAD_METHOD name        LOAD_METHOD, or LOAD_ATTR with its low bit set
    LOAD_GLOBAL name        never with a NULL, which is a PUSH_NULL of its own
    LOAD_FAST, STORE_FAST   one variable each; LOAD_FAST_CHECK where it may be unbound
    LOAD_CONST              RETURN_CONST's constant, and None however it is loaded
    JUMP, POP_JUMP_IF_*     in either direction
    DELEGATE                the start of `yield from`
"""

from __future__ import annotations

import dis
import opcode
import sys
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from tco.assembler.instructions import Instruction, Slot
from tco.core.verdicts import Refusal, Shape

VERSION = sys.version_info[:2]
SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 15)

SLOTS_FOR_A_CALLEE = 2
NULL_UNDER_CALLEE = VERSION < (3, 13)
"""A call starts with two slots. Where they aren't a function and its `self`, one is the callee and one is NULL."""

C_CALLS_COUNT = VERSION < (3, 12)
"""Calls through C count toward the recursion limit."""

MEASURES_C_STACK = VERSION >= (3, 14)
"""The interpreter raises RecursionError when the C stack is nearly full, whatever its size."""

HAS_C_COUNTER = not C_CALLS_COUNT and not MEASURES_C_STACK
"""Calls through C have a recursion counter of their own."""

TRACES_HIDDEN_RETURNS = VERSION < (3, 13)
"""A tracer is told of a return from a frame that has run no RESUME. Later it is told only of an exception."""

TRACES_LINE_AFTER_A_CALL = VERSION == (3, 12)
"""A tracer may be told of a line again where a call returns straight to the target of a jump."""

TRACING_NEEDS_A_RECORD = VERSION >= (3, 15)
"""An exception that passes under a tracer has the interpreter read its code's monitoring record, unchecked."""

DEFERS_REFERENCES = "free-threading" in sys.version
"""Frames don't count their references to some objects. The garbage collector looks for those on the stack."""

RELEASES_LAST_FIRST = VERSION >= (3, 14)
"""Whether a frame that ends lets go of its variables from the last to the first."""

MORE_ACCEPT_NULL = ("POP_TOP",) if VERSION >= (3, 15) else ()
"""`break` drops a loop's second slot, which may be NULL, with this."""
SLOTS_FOR_A_LOOP = 2 if VERSION >= (3, 15) else 1
"""How many values a `for` loop keeps on the stack. The first is what it iterates over."""

BORROWS_ARGUMENTS = VERSION >= (3, 14)
"""Whether a parameter may hold a reference that its caller lent, and that the reference count leaves out."""

BORROWED = 1
"""The flag of a `LOAD_FAST` that only borrows its value."""
_AS_METHOD = _WITH_NULL = 1
"""The flag of an attribute's load that starts a call, and that of a global's."""


def _named(*tables: str) -> frozenset[str]:
    """The operations in some of `opcode`'s tables. `hasjrel` is deprecated for `hasjump`, so either may be missing."""
    return frozenset(opcode.opname[number] for table in tables for number in getattr(opcode, table, ()))


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TAKES_CONSTANT = _named("hasconst")
TAKES_NAME = _named("hasname")
TAKES_SLOT = _named("haslocal", "hasfree")
TAKES_LABEL = _named("hasjrel", "hasjump")
TAKES_TWO_SLOTS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST_BORROW", "LOAD_FAST_BORROW"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
BITS_PER_SLOT = 4
"""An instruction that takes two slots has both numbers in one byte."""
_FUSED = {halves: op for op, halves in TAKES_TWO_SLOTS.items() if op in opcode.opmap}

FLAG_BITS = {
    "LOAD_GLOBAL": 1,
    "LOAD_SUPER_ATTR": 2,
    "LOAD_ATTR": 1 if VERSION >= (3, 12) else 0,
    "IMPORT_NAME": 2 if VERSION >= (3, 15) else 0,
}
"""How many bits stand below the index of a name."""

# Every known instruction, by how many values it leaves. What it takes follows from the interpreter's own net effect.
_LEAVES = {
    0: """LABEL NOP NOT_TAKEN RESUME COPY_FREE_VARS MAKE_CELL SETUP_ANNOTATIONS SWAP POP_TOP POP_ITER POP_EXCEPT END_FOR
        END_ASYNC_FOR DELETE_ATTR DELETE_DEREF DELETE_FAST DELETE_GLOBAL DELETE_NAME DELETE_SUBSCR STORE_ATTR
        STORE_DEREF STORE_FAST STORE_GLOBAL STORE_NAME STORE_SLICE STORE_SUBSCR DICT_MERGE DICT_UPDATE LIST_APPEND
        LIST_EXTEND MAP_ADD SET_ADD SET_UPDATE IMPORT_STAR PRINT_EXPR RAISE_VARARGS RERAISE RETURN_VALUE JUMP
        JUMP_BACKWARD_NO_INTERRUPT JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP POP_JUMP_IF_FALSE POP_JUMP_IF_TRUE
        POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE""",
    1: """BINARY_OP BINARY_SLICE BINARY_SUBSCR COMPARE_OP CONTAINS_OP IS_OP TO_BOOL UNARY_INVERT UNARY_NEGATIVE
        UNARY_NOT UNARY_POSITIVE BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE
        BUILD_STRING BUILD_TEMPLATE BUILD_TUPLE LIST_TO_TUPLE CALL CALL_FUNCTION_EX CALL_INTRINSIC_1 CALL_INTRINSIC_2
        CONVERT_VALUE FORMAT_SIMPLE FORMAT_VALUE FORMAT_WITH_SPEC COPY PUSH_NULL MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE
        IMPORT_FROM IMPORT_NAME LOAD_ASSERTION_ERROR LOAD_ATTR LOAD_BUILD_CLASS LOAD_CLASSDEREF LOAD_CLOSURE
        LOAD_COMMON_CONSTANT LOAD_CONST LOAD_DEREF LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_CHECK LOAD_GLOBAL
        LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS LOAD_LOCALS LOAD_NAME LOAD_SMALL_INT GET_AITER GET_ANEXT
        GET_AWAITABLE GET_LEN DELEGATE FOR_ITER SEND END_SEND YIELD_VALUE ASYNC_GEN_WRAP RETURN_GENERATOR MATCH_CLASS
        MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE CHECK_EXC_MATCH PREP_RERAISE_STAR WITH_EXCEPT_START""",
    2: "BEFORE_WITH BEFORE_ASYNC_WITH LOAD_SPECIAL LOAD_METHOD PUSH_EXC_INFO CHECK_EG_MATCH CLEANUP_THROW",
}
_LEFT = {op: count for count, names in _LEAVES.items() for op in _words(names)}
_TAKEN = {"GET_ITER": 1, "UNPACK_SEQUENCE": 1, "UNPACK_EX": 1, "LOAD_SUPER_ATTR": 3}
"""The rest, which leave a number of values that depends on their argument or on the version."""

_NET_EFFECT = {"LABEL": 0, "JUMP": 0, "DELEGATE": 1 if VERSION >= (3, 15) else 0, "RETURN_GENERATOR": 1}
_NET_EFFECT |= {"LOAD_METHOD": 1, "LOAD_FAST_CHECK": 1, "RETURN_VALUE": -1}
_NET_EFFECT |= {op: -1 for op in _LEFT if op.startswith("POP_JUMP")}

BRANCHES = frozenset(op for op in _LEFT if "JUMP" in op) | {"FOR_ITER", "SEND"}
NEVER_FALLS_THROUGH = _words("JUMP JUMP_BACKWARD_NO_INTERRUPT RETURN_VALUE RAISE_VARARGS RERAISE")
DOES_NOTHING = _words("LABEL NOP NOT_TAKEN")

_ONLY_READS = {"BINARY_OP": 2, "COMPARE_OP": 2, "CONTAINS_OP": 2, "IS_OP": 2, "TO_BOOL": 1, "LOAD_ATTR": 1}
_ONLY_READS |= {"POP_JUMP_IF_NONE": 1, "POP_JUMP_IF_NOT_NONE": 1}
"""Instructions that never pass on their operands, so that borrowed references will do, with how many they take."""

_SIMPLE_LOADS = _words("LOAD_FAST LOAD_CONST LOAD_SMALL_INT")
_YIELD_FROM, _YIELD_FROM_ARGUMENTS = ("GET_ITER", (2, 3)) if VERSION >= (3, 15) else ("GET_YIELD_FROM_ITER", (0,))
"""From 3.15 the argument is 3, which `types.coroutine` changes to 2."""
_COMMON_NONE = 7 if VERSION >= (3, 15) else None


def require_support() -> None:
    if not SUPPORTED:
        raise Refusal(f"the bytecode of {sys.implementation.name} {VERSION[0]}.{VERSION[1]} is unknown")
    if not (TAKES_CONSTANT and TAKES_NAME and TAKES_SLOT and TAKES_LABEL):
        raise Refusal("the `opcode` module lacks a table")


@cache
def has_argument(op: str) -> bool:
    number = opcode.opmap[op]
    return number in opcode.hasarg if VERSION >= (3, 12) else number >= opcode.HAVE_ARGUMENT  # type: ignore[attr-defined,unused-ignore]


@cache
def cache_size(op: str) -> int:
    """How many code units follow an instruction, for the interpreter's own use."""
    sizes: Any = opcode._inline_cache_entries  # type: ignore[attr-defined]
    return int(sizes.get(op, 0) if VERSION >= (3, 13) else sizes[opcode.opmap[op]])


@cache
def points_backward(op: str) -> bool:
    return "BACKWARD" in op or op == "END_ASYNC_FOR"  # From 3.14 it names the start of its loop, and doesn't go there.


_USUAL_EFFECTS = dict.fromkeys(_words("LOAD_CONST LOAD_FAST LOAD_FAST_CHECK LOAD_DEREF PUSH_NULL COPY"), (0, 1))
_USUAL_EFFECTS |= dict.fromkeys(_words("STORE_FAST POP_TOP POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE RETURN_VALUE"), (1, 0))
_USUAL_EFFECTS |= dict.fromkeys(_words("LABEL JUMP SWAP"), (0, 0)) | {"IS_OP": (2, 1), "LOAD_METHOD": (1, 2)}
"""What the commonest instructions take and leave, which no version or argument changes."""


def takes_and_leaves(instruction: Instruction, jumping: bool = False) -> tuple[int, int]:
    """How many values an instruction takes off the stack, and how many it then puts on."""
    op, arg = instruction.op, instruction.arg
    if effect := _USUAL_EFFECTS.get(op):
        return effect
    if op == "CALL":
        return SLOTS_FOR_A_CALLEE + arg.size, 1
    return _takes_and_leaves(op, arg if type(arg) is int and op != "LOAD_CONST" else instruction.flags, jumping)


def takes(instruction: Instruction) -> int:
    """How many values an instruction takes off the stack."""
    taken, _ = takes_and_leaves(instruction)
    return taken


@cache
def _takes_and_leaves(op: str, number: int, jumping: bool) -> tuple[int, int]:
    if op not in _LEFT and op not in _TAKEN:
        raise Refusal(f"the opcode {op} is unknown")
    net = _NET_EFFECT.get(op)
    if net is None:
        net = dis.stack_effect(opcode.opmap[op], number if has_argument(op) else None, jump=jumping)
    if op in _TAKEN:
        return _TAKEN[op], _TAKEN[op] + net
    if op == "FOR_ITER" and net < 0:
        return -net, 0
    return _LEFT[op] - net, _LEFT[op]


def neutral(instructions: list[Instruction]) -> list[Instruction]:
    """This interpreter's instructions in the common form."""
    result: list[Instruction] = []
    keywords: tuple[str, ...] = ()
    for instruction in instructions:
        op = instruction.op
        if op in TAKES_TWO_SLOTS:
            result += neutral(
                [instruction.becomes(*half) for half in zip(TAKES_TWO_SLOTS[op], instruction.arg, strict=True)]
            )
            continue
        if op == "PRECALL":
            continue
        if op == "KW_NAMES":
            keywords = instruction.arg
            continue
        if op in ("CALL", "CALL_KW"):
            keywords = result.pop().arg if op == "CALL_KW" else keywords
            instruction.op, instruction.arg, keywords = "CALL", Shape(instruction.arg - len(keywords), keywords), ()
        elif op == "LOAD_GLOBAL" and instruction.flags:
            instruction.flags = 0
            result += callee_pair(instruction)
            continue
        elif op == "LOAD_ATTR" and instruction.flags:
            instruction.op, instruction.flags = "LOAD_METHOD", 0
        elif op == "LOAD_FAST_BORROW":
            instruction.op, instruction.flags = "LOAD_FAST", BORROWED
        elif op == "LOAD_FAST" and VERSION < (3, 12):
            instruction.op = "LOAD_FAST_CHECK"
        elif op == "RETURN_CONST":
            result.append(instruction.becomes("LOAD_CONST", instruction.arg))
            instruction.op, instruction.arg = "RETURN_VALUE", 0
        elif op == "LOAD_COMMON_CONSTANT" and instruction.arg == _COMMON_NONE:
            instruction.op, instruction.arg = "LOAD_CONST", None
        elif op in ("JUMP_FORWARD", "JUMP_BACKWARD") or op.startswith("POP_JUMP"):
            instruction.op = op.replace("_FORWARD", "").replace("_BACKWARD", "")
        elif op == _YIELD_FROM and instruction.arg in _YIELD_FROM_ARGUMENTS:
            instruction.op = "DELEGATE"
        result.append(instruction)
    return result


_TRANSLATED = BRANCHES | _words(
    "LABEL CALL LOAD_METHOD LOAD_FAST LOAD_FAST_CHECK STORE_FAST DELEGATE RETURN_VALUE LOAD_GLOBAL PUSH_NULL"
)
_FUSES_FIRST = _words("LOAD_FAST LOAD_FAST_BORROW STORE_FAST LOAD_CONST PUSH_NULL LOAD_GLOBAL")


def with_borrowing(instructions: list[Instruction]) -> list[Instruction]:
    """The same instructions, in which a load borrows its value only where that is safe, wherever it came from."""
    if not BORROWS_ARGUMENTS:
        return instructions
    safe = _safe_to_borrow(instructions)
    return [
        instruction.becomes(instruction.op, instruction.arg, instruction in safe)
        if instruction.op == "LOAD_FAST"
        else instruction
        for instruction in instructions
    ]


def native(instructions: list[Instruction], numbers: Mapping[Slot, int]) -> list[Instruction]:
    """Common instructions as this interpreter's own, fused where it has one instruction for two."""
    result: list[Instruction] = []
    passed: set[Instruction] = set()
    for instruction in instructions:
        op, arg, flags = instruction.op, instruction.arg, instruction.flags
        if op not in _TRANSLATED:
            result.append(instruction)
            continue
        if op == "LABEL":
            passed.add(instruction)
            result.append(instruction)
            continue
        if op == "CALL":
            result += _native_call(instruction)
            continue
        if op == "JUMP":
            op = "JUMP_BACKWARD" if arg in passed else "JUMP_FORWARD"
        elif op.startswith("POP_JUMP") and VERSION < (3, 12):
            op = op.replace("_IF", "_BACKWARD_IF" if arg in passed else "_FORWARD_IF")
        elif op == "LOAD_METHOD" and VERSION >= (3, 12):
            op, flags = "LOAD_ATTR", _AS_METHOD
        elif op == "LOAD_FAST" and flags:
            op = "LOAD_FAST_BORROW"
        elif op == "LOAD_FAST_CHECK" and VERSION < (3, 12):
            op = "LOAD_FAST"
        elif op == "DELEGATE":
            op = _YIELD_FROM
        translated = instruction.becomes(op, arg, flags)
        fused = _fuse(result[-1], translated, numbers) if result and result[-1].op in _FUSES_FIRST else None
        if fused:
            result[-1] = fused
        else:
            result.append(translated)
    return result


def _safe_to_borrow(instructions: list[Instruction]) -> set[Instruction]:
    """The loads whose value is read at once. Any other might be stored, and so must own its reference."""
    safe = {first for first, second in pairwise(instructions) if second.op in _ONLY_READS}
    for first, second, third in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if second.op in _SIMPLE_LOADS and _ONLY_READS.get(third.op) == 2:
            safe.add(first)
    return {load for load in safe if load.op == "LOAD_FAST"}


def _native_call(call: Instruction) -> list[Instruction]:
    keywords = call.arg.keywords
    count = call.arg.size
    if keywords and VERSION >= (3, 13):
        return [call.becomes("LOAD_CONST", keywords), call.becomes("CALL_KW", count)]
    names = [call.becomes("KW_NAMES", keywords)] if keywords else []
    prepare = [call.becomes("PRECALL", count)] if VERSION < (3, 12) else []
    return [*names, *prepare, call.becomes("CALL", count)]


def _fuse(first: Instruction, second: Instruction, numbers: Mapping[Slot, int]) -> Instruction | None:
    """The one instruction that this interpreter has for two in a row, if any."""
    if first.line != second.line or first.handler != second.handler:
        return None
    ops = (first.op, second.op)
    if ops in _FUSED and max(numbers[first.arg], numbers[second.arg]) < 1 << BITS_PER_SLOT:
        return first.becomes(_FUSED[ops], (first.arg, second.arg))
    if ops == ("LOAD_CONST", "RETURN_VALUE") and "RETURN_CONST" in opcode.opmap:
        return first.becomes("RETURN_CONST", first.arg)
    if ops == (("PUSH_NULL", "LOAD_GLOBAL") if NULL_UNDER_CALLEE else ("LOAD_GLOBAL", "PUSH_NULL")):
        load = second if NULL_UNDER_CALLEE else first
        return None if load.flags else load.becomes("LOAD_GLOBAL", load.arg, _WITH_NULL)
    return None


def loads_method(instruction: Instruction) -> bool:
    """Whether an instruction leaves a function and its `self` where it can, and otherwise a callee and a NULL."""
    return instruction.op == "LOAD_METHOD" or (
        instruction.op == "LOAD_SUPER_ATTR" and bool(instruction.flags & _AS_METHOD)
    )


def as_attribute_load(method: Instruction) -> Instruction:
    """A method load's lookup as an instruction that leaves one bound object."""
    if method.op == "LOAD_METHOD":
        return method.becomes("LOAD_ATTR", method.arg)
    return method.becomes(method.op, method.arg, method.flags & ~_AS_METHOD)


def callee_pair(load: Instruction) -> list[Instruction]:
    """The start of a call to what one instruction loads."""
    null = load.becomes("PUSH_NULL")
    return [null, load] if NULL_UNDER_CALLEE else [load, null]


def pair_with_null(like: Instruction) -> list[Instruction]:
    """Make the value on top of the stack the start of a call."""
    return [like.becomes("PUSH_NULL"), like.becomes("SWAP", 2)] if NULL_UNDER_CALLEE else [like.becomes("PUSH_NULL")]


@cache
def operator(expression: str) -> tuple[str, int]:
    """The instruction that this compiler uses for an operator, as in ``operator("a[b]")``."""
    *_, last, _ = dis.get_instructions(compile(expression, "", "eval"))
    return last.opname, last.arg or 0


def truth_test() -> tuple[str, int]:
    """What a value that may not be a bool needs before a conditional jump."""
    return "TO_BOOL" if "TO_BOOL" in opcode.opmap else "NOP", 0


def slots_of(code: CodeType) -> list[Slot]:
    """A frame's variables in the order that instructions number them."""
    own = dict.fromkeys(code.co_varnames + code.co_cellvars)
    return [*map(Slot, own), *(Slot(name, free=True) for name in code.co_freevars)]


def comparison_of(compare: Instruction) -> str:
    """The symbol of a `COMPARE_OP`."""
    shift = 0 if VERSION < (3, 12) else 4 if VERSION < (3, 13) else 5
    return str(opcode.cmp_op[compare.arg >> shift])


class LoopEdges(NamedTuple):
    """The instruction before a `for` loop and those after it, each as an operation and its argument."""

    start: tuple[str, int]
    ending: list[tuple[str, int]]


@cache
def around_a_loop() -> LoopEdges:
    """What this compiler writes around a `for` loop."""
    code = compile("for _ in x: pass\ny", "", "exec")
    names = [(instruction.opname, instruction.arg or 0) for instruction in dis.get_instructions(code)]
    ops = [op for op, _ in names]
    last = ops.index("JUMP_BACKWARD")
    return LoopEdges(names[ops.index("FOR_ITER") - 1], names[last + 1 : ops.index("LOAD_NAME", last)])
