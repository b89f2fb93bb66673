"""The last check on rewritten instructions. The interpreter trusts its bytecode, so a mistake would crash it.

Every path is followed. What may be wrong with each value on the stack, and with each variable, is held as three bits of
one number, so that two paths join by `|`.
"""

from __future__ import annotations

from types import CodeType

from tco.assembler import versions
from tco.assembler.codec import decode, encode
from tco.assembler.instructions import Instruction, Slot
from tco.core.binding import parameters
from tco.core.verdicts import Refusal

_NULL, _NO_CELL, _BORROWED = 1, 2, 4
"""A value may be NULL, or a variable unbound; it may be something other than a cell; it may be a borrowed reference."""
_BITS, _ALL = 3, 7
"""How many bits each value or variable has, and a mask for those of one."""
_MOST_OPERANDS = 1024
_EACH_NULL = int("001" * _MOST_OPERANDS, 2)
"""The `_NULL` bit of each value that one instruction may take or leave."""
_NULL_IN_PAIR = _NULL << _BITS if versions.NULL_UNDER_CALLEE else _NULL
"""The `_NULL` bit of the slot beside a callee, where those two are on top."""

_ACCEPTS_NULL = {"CALL_FUNCTION_EX", "SEND", "END_SEND", "CLEANUP_THROW", "POP_ITER", *versions.MORE_ACCEPT_NULL}
_NEEDS_CELL = ("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF")
_SPECIAL = {
    *("LOAD_FAST", "STORE_FAST", "DELETE_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_AND_CLEAR", "MAKE_CELL", *_NEEDS_CELL),
    *("COPY_FREE_VARS", "COPY", "SWAP", "PUSH_NULL", "CALL", "LOAD_METHOD", "LOAD_SUPER_ATTR", "RETURN_VALUE"),
}

_State = tuple[int, int, int]
"""The depth of the stack, its values with the top one lowest, and the variables."""


def assemble(instructions: list[Instruction], frame: CodeType) -> tuple[CodeType, dict[Instruction, int]]:
    """Verify some instructions, and `encode` them. Raises `Refusal` if they are not safe to run."""
    instructions = versions.with_borrowing(instructions)
    size = _stack_size(instructions, frame)
    code, offsets = encode(instructions, frame)
    return code.replace(co_stacksize=size), offsets


def verify(code: CodeType) -> CodeType:
    """`code` with the stack size that it needs. Raises `Refusal` if it is not safe to run."""
    return code.replace(co_stacksize=_stack_size(decode(code), code))


def _stack_size(instructions: list[Instruction], frame: CodeType) -> int:
    try:
        return _Verifier(instructions, frame).run()
    except Refusal as refusal:
        raise Refusal(f"the verifier rejects the rewrite: {refusal}") from None


class _Verifier:
    """Follows every path through some instructions, and raises `Refusal` at the first that is not safe.

    Mutable state: `_states`, what holds at each label that has been reached, and `_waiting`, those to go on from.
    """

    def __init__(self, instructions: list[Instruction], frame: CodeType) -> None:
        self._instructions, self._frame = instructions, frame
        self._shifts = {slot: _BITS * number for number, slot in enumerate(versions.slots_of(frame))}
        self._places = {
            instruction: place for place, instruction in enumerate(instructions) if instruction.op == "LABEL"
        }
        self._put_aside = {instruction.arg for instruction in instructions if instruction.op == "LOAD_FAST_AND_CLEAR"}
        self._states: dict[Instruction, _State] = {}
        self._waiting: set[int] = set()

    def run(self) -> int:
        """The stack size that the instructions need."""
        bound = {*map(Slot, parameters(self._frame))}
        variables = sum((_NO_CELL if slot in bound else _NULL | _NO_CELL) << at for slot, at in self._shifts.items())
        deepest = self._follow(0, (0, 0, variables))
        while self._waiting:
            self._waiting.remove(place := min(self._waiting))  # Lowest first, so that most joins are seen once.
            deepest = max(deepest, self._follow(place + 1, self._states[self._instructions[place]]))
        return deepest + 1  # A call's keywords may take one more.

    def _reach(self, label: Instruction, depth: int, stack: int, variables: int) -> None:
        state = depth, stack, variables
        if earlier := self._states.get(label):
            earlier_depth, earlier_stack, earlier_variables = earlier
            if earlier_depth != depth:
                raise Refusal(f"two paths join with {earlier_depth} and {depth} values on the stack")
            state = depth, stack | earlier_stack, variables | earlier_variables
        if state != earlier:
            self._states[label] = state
            self._waiting.add(self._places[label])

    def _follow(self, first: int, state: _State) -> int:
        """Go from an instruction to the next label, or as far as control does. Return the greatest depth."""
        depth, stack, variables = state
        deepest, last_handled = depth, None
        instructions = self._instructions
        for place in range(first, len(instructions)):
            instruction = instructions[place]
            op, handler = instruction.op, instruction.handler
            if op == "LABEL":
                self._reach(instruction, depth, stack, variables)
                return deepest
            if handler and depth >= handler.depth:
                kept = stack >> _BITS * (depth - handler.depth)
                if last_handled != (last_handled := (handler, kept, variables)):
                    pushed = handler.pushes
                    self._reach(handler.target, handler.depth + pushed, _pushed(kept, pushed), variables)
            elif handler and op not in ("LOAD_CONST", "RETURN_VALUE"):  # These can't raise, as the compiler knows.
                raise Refusal(f"the handler of {instruction} keeps more than the stack holds")

            if op in versions.BRANCHES:
                takes, leaves = versions.takes_and_leaves(instruction, True)
                self._reach(instruction.arg, depth - takes + leaves, _pushed(stack >> _BITS * takes, leaves), variables)
            takes, leaves = versions.takes_and_leaves(instruction)
            if depth < takes or (op in _SPECIAL and op in ("COPY", "SWAP") and depth < instruction.arg):
                raise Refusal(f"{instruction} takes more than the stack holds")
            if op in _SPECIAL:
                stack, variables = self._step(place, depth, stack, variables)
            elif stack & _EACH_NULL & ~(-1 << _BITS * takes) and op not in _ACCEPTS_NULL:
                raise Refusal(f"{instruction} may take a NULL")
            else:
                stack = stack >> _BITS * takes << _BITS * leaves | _NO_CELL * (_EACH_NULL & ~(-1 << _BITS * leaves))
            depth += leaves - takes
            if depth > deepest:
                deepest = depth
            if op in versions.NEVER_FALLS_THROUGH:
                return deepest
        raise Refusal("control runs off the end of the code")

    def _step(self, place: int, depth: int, stack: int, variables: int) -> tuple[int, int]:
        """The stack and the variables after an instruction that moves values, or that may meet or make a NULL."""
        instruction = self._instructions[place]
        op, arg = instruction.op, instruction.arg
        if type(arg) is Slot:
            return self._access(place, stack, variables)
        if op == "PUSH_NULL":
            return stack << _BITS | _NULL | _NO_CELL, variables
        if op == "SWAP":
            difference = (stack ^ stack >> _BITS * (arg - 1)) & _ALL
            return stack ^ difference ^ difference << _BITS * (arg - 1), variables
        if op == "COPY_FREE_VARS":
            copied = self._frame.co_freevars if arg == len(self._frame.co_freevars) else ()
            return stack, variables & ~sum(_ALL << self._shifts[Slot(name, free=True)] for name in copied)
        if op == "RETURN_VALUE" and depth != 1:
            raise Refusal(f"{instruction} leaves values on the stack")
        takes, leaves = versions.takes_and_leaves(instruction)
        used = _NULL << _BITS * (arg - 1) if op == "COPY" else _EACH_NULL & ~(-1 << _BITS * takes)
        if op == "CALL":
            used ^= _NULL_IN_PAIR << _BITS * (takes - versions.SLOTS_FOR_A_CALLEE)
        if stack & used:
            raise Refusal(f"{instruction} may take a NULL")
        if op == "COPY":
            return stack << _BITS | stack >> _BITS * (arg - 1) & _ALL, variables
        may_be_null = _NULL_IN_PAIR if versions.loads_method(instruction) else 0
        return _pushed(stack >> _BITS * takes, leaves) | may_be_null, variables

    def _access(self, place: int, stack: int, variables: int) -> tuple[int, int]:
        """The stack and the variables after an instruction that takes a variable's slot."""
        instruction = self._instructions[place]
        op, shift = instruction.op, self._shifts[instruction.arg]
        known = variables >> shift & _ALL
        if op == "STORE_FAST":
            stored = 0 if self._is_from_a_closure(place) else stack & _ALL
            if stored & _BORROWED:
                raise Refusal(f"{instruction} stores a borrowed reference")
            if instruction.arg in self._put_aside:  # The cell comes back when the comprehension ends.
                stored &= known | _NULL
            return stack >> _BITS, variables ^ (known ^ stored) << shift
        if op == "LOAD_FAST" and known & _NULL:
            raise Refusal(f"{instruction} reads `{instruction.arg.name}` unchecked where it may be unbound")
        if op in _NEEDS_CELL and known & _NO_CELL:
            raise Refusal(f"{instruction} needs a cell in `{instruction.arg.name}`")
        if op == "STORE_DEREF" and stack & _NULL:
            raise Refusal(f"{instruction} may take a NULL")
        if op == "LOAD_FAST_AND_CLEAR":
            # The variable counts as unchanged: the compiler expects no exception here, even under a handler.
            return stack << _BITS | known, variables
        if op == "MAKE_CELL":
            return stack, variables & ~(_ALL << shift)
        if op == "DELETE_FAST":
            return stack, variables | (_NULL if instruction.arg in self._put_aside else _NULL | _NO_CELL) << shift
        if op == "STORE_DEREF":
            return stack >> _BITS, variables
        if op == "DELETE_DEREF":
            return stack, variables
        loaded = _NO_CELL | (_BORROWED if op == "LOAD_FAST" and instruction.flags else 0)
        return stack << _BITS | loaded, variables & ~(_NULL << shift) if op == "LOAD_FAST_CHECK" else variables

    def _is_from_a_closure(self, store: int) -> bool:
        """Whether a store is one of a run that puts the items of some `function.__closure__` in free variables."""
        if not self._instructions[store].arg.free:
            return False
        subscript, _ = versions.operator("a[b]")
        in_the_run = ("COPY", "LOAD_CONST", "STORE_FAST", subscript)
        source = next(earlier for earlier in self._instructions[store::-1] if earlier.op not in in_the_run)
        return (source.op, source.arg) == ("LOAD_ATTR", "__closure__")


def _pushed(stack: int, count: int) -> int:
    """A stack with some ordinary values put on top."""
    return stack << _BITS * count | _NO_CELL * (_EACH_NULL & ~(-1 << _BITS * count))
