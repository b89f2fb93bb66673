"""Where the values in some bytecode come from, for `ownership.py`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, permutations

from tco.analysis.bytecode_calls import Found, callee_of, callee_value
from tco.analysis.ownership import COMPUTED, MAKE_ATOMS, NEW, Bindings, Provenance, TailCall, joined
from tco.assembler import versions
from tco.assembler.flow import Flow, Value, maker
from tco.assembler.instructions import Instruction

_VARIABLE_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_DEREF")
_VARIABLE_STORES = ("STORE_FAST", "STORE_DEREF")
_VARIABLE_DELETIONS = ("DELETE_FAST", "DELETE_DEREF")
_DISPLAYS = ("BUILD_LIST", "BUILD_SET", "BUILD_MAP", "BUILD_CONST_KEY_MAP")
_FILL_A_DISPLAY = ("LIST_APPEND", "MAP_ADD", "LIST_EXTEND", "SET_UPDATE", "DICT_MERGE", "DICT_UPDATE")
_MAKE_TUPLES = ("LIST_TO_TUPLE", "CALL_INTRINSIC_1")
# A label makes what a jump leaves: before 3.12, the value of an `await`.
_RUN_OTHER_CODE = ("CALL_FUNCTION_EX", "BEFORE_WITH", "END_SEND", "YIELD_VALUE", "LABEL")
_TAKE_APART = ("BUILD_TUPLE", "UNPACK_SEQUENCE", "UNPACK_EX", "LOAD_ATTR", "LOAD_METHOD", "GET_ITER", "GET_AITER")
_CHANGE_A_PART = {"STORE_ATTR": -1, "DELETE_ATTR": -1, "STORE_SUBSCR": -2, "DELETE_SUBSCR": -2, "STORE_SLICE": -3}
"""Where on the stack each finds the object."""
_MAKE_FUNCTIONS = ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE")
_READ_THE_TOP = ("FOR_ITER", "MATCH_KEYS")


class Values:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow

    def bindings(self, calls: list[Found]) -> Bindings:
        stored: dict[str, list[Provenance]] = defaultdict(list)
        operands: set[str | None] = set()
        altered: set[str | None] = set()
        holders: set[str | None] = set()
        shown: set[str | None] = set()  # A function can only be seen to end once other code has had it.
        for found in calls:
            if not found.call.tail:
                shown.update(map(_variable, self._taken(found.instruction)[2:]))
                if found.call.callee.attribute and self._flow.next[found.instruction].op == "POP_TOP":
                    altered.add(found.call.callee.root)
        for each, stack in self._flow.stacks.items():
            if each.op == "STORE_GLOBAL" or (each.op in _VARIABLE_STORES and each.arg.free):
                altered.add(_name(each))
            elif each.op in _VARIABLE_STORES and not is_in_comprehension(self._flow, each):
                is_new = each.arg.name in shown and any(made_by.op in _MAKE_FUNCTIONS for made_by, _ in stack[-1])
                stored[each.arg.name].append(NEW if is_new else self.provenance(stack[-1]))
            elif each.op in _VARIABLE_DELETIONS:
                stored[each.arg.name].append(Provenance())
            elif each.op == "BINARY_OP" and not _is_subscript(each):
                operands.update(map(_variable, self._taken(each)))
            elif each.op in ("LOAD_ATTR", "LOAD_METHOD"):
                holders.add(_variable(stack[-1]))
            elif each.op in _CHANGE_A_PART:
                altered.add(callee_of(self._flow, stack[_CHANGE_A_PART[each.op]]).root)
        addressed = {
            callee_of(self._flow, self._taken(each.instruction)[-1]).root
            for each in calls
            if each.call.callee.variable == "id"
        }
        stores = {name: Provenance.derived(values) for name, values in stored.items()}
        return Bindings(stores, *(frozenset(filter(None, names)) for names in (addressed, operands, altered, holders)))

    def tail_call(self, found: Found) -> TailCall:
        call, callee = found.instruction, callee_value(self._flow, found.instruction)
        load = maker(callee)
        receiver = self._flow.stacks[load][-1] if load and versions.loads_method(load) else callee
        operands = self._taken(call)[2:]
        values = [self.provenance(receiver), *map(self.provenance if found.shape else self._spread, operands)]
        first = min((self._flow.index[made_by] for made_by, _ in receiver), default=0)
        if any(each.op in _VARIABLE_STORES for each in self._flow.instructions[first : self._flow.index[call]]):
            values = [each._replace(variable=None) for each in values]  # After `:=`, a variable has another value.
        return TailCall(found.call, found.shape, self.provenance(callee), values[0], tuple(values[1:]))

    def provenance(self, value: Value) -> Provenance:
        if name := _variable(value):
            return Provenance.of_variable(name)
        if (display := maker(value)) and display.op in _DISPLAYS:
            spread = (self._taken(each)[0] for each in self._fillers(display) if each.op == "LIST_EXTEND")
            return NEW._replace(spreads=frozenset(filter(None, map(_variable, spread))))
        if (binary := maker(value)) and (contents := self._joined(binary)):
            return contents
        found: list[Provenance] = []
        waiting = [value]
        for each in waiting:
            for made_by, _ in each:
                op = made_by.op
                if op in _VARIABLE_LOADS and not made_by.arg.free:
                    found.append(Provenance.of_variable(made_by.arg.name))
                elif op in ("LOAD_GLOBAL", "LOAD_DEREF"):
                    found.append(Provenance(sources=frozenset([_name(made_by)])))
                elif op == "BUILD_STRING":
                    found.append(COMPUTED)
                elif op in _DISPLAYS or op in _RUN_OTHER_CODE or (op == "CALL" and not self._makes_atom(made_by)):
                    found.append(NEW)
                elif op.startswith("BINARY") and self._computes(made_by):
                    found.append(self._joined(made_by) or COMPUTED)
                    waiting += (
                        self._taken(made_by)[:1] if made_by.op == "BINARY_SLICE" or _is_subscript(made_by) else ()
                    )
                elif op in _READ_THE_TOP:
                    waiting.append(self._flow.stacks[made_by][-versions.SLOTS_FOR_A_LOOP if op == "FOR_ITER" else -2])
                elif op.startswith(("BINARY", "MATCH_CLASS")):
                    waiting.append(self._taken(made_by)[0])
                elif op in _TAKE_APART or op in _MAKE_TUPLES:
                    waiting += self._taken(made_by)
        return Provenance.derived(found)

    def _spread(self, operand: Value) -> Provenance:
        """The arguments in a tuple or dict that the compiler has built for a call with `*` or `**`."""
        made_by = maker(operand)
        if made_by and made_by.op in _MAKE_TUPLES:
            made_by = maker(self._taken(made_by)[0])
        if not made_by or made_by.op not in _DISPLAYS:
            return Provenance.derived([self.provenance(operand)])
        return self._contents(made_by)

    def _contents(self, display: Instruction) -> Provenance:
        values = [value for each in (display, *self._fillers(display)) for value in self._taken(each)]
        return Provenance.derived(map(self.provenance, values))

    def _joined(self, binary: Instruction) -> Provenance | None:
        if binary.op == "BINARY_OP" and not _is_subscript(binary):
            for one, other in permutations(self._taken(binary)):
                if (display := maker(one)) and display.op in (*_DISPLAYS, "BUILD_TUPLE"):
                    name = _variable(other)
                    operand = Provenance.of_variable(name) if name else Provenance()
                    return joined(self._contents(display), operand, display.op in ("BUILD_LIST", "BUILD_TUPLE"))
        return None

    def _fillers(self, display: Instruction) -> Iterator[Instruction]:
        """The instructions that add to a list or a dict while it is on the stack."""
        flow = self._flow
        for each in islice(flow.instructions, flow.index[display] + 1, None):
            stack = flow.stacks.get(each)
            if stack is not None and not any((display, 0) in value for value in stack):
                return
            if stack and each.op in _FILL_A_DISPLAY and maker(stack[-1 - len(self._taken(each))]) is display:
                yield each

    def _taken(self, each: Instruction) -> tuple[Value, ...]:
        stack = self._flow.stacks[each]
        return stack[len(stack) - versions.takes_and_leaves(each)[0] :]

    def _computes(self, binary: Instruction) -> bool:
        """Whether it is an operator or a slice, and not the reading of an item."""
        if not _is_subscript(binary):
            return True
        key = maker(self._flow.stacks[binary][-1])
        return key is not None and (key.op == "BUILD_SLICE" or type(key.arg) is slice)

    def _makes_atom(self, call: Instruction) -> bool:
        callee = callee_value(self._flow, call)
        return all(made_by.op == "LOAD_GLOBAL" for made_by, _ in callee) and (
            callee_of(self._flow, callee).variable in MAKE_ATOMS
        )


def is_in_comprehension(flow: Flow, access: Instruction) -> bool:
    """Whether a store is to a comprehension's variable, or gives back what that hid."""
    makers = (made_by for value in flow.stacks[access] for made_by, _ in value)
    return any(each.op == "LOAD_FAST_AND_CLEAR" and each.arg == access.arg for each in makers)


def _is_subscript(binary: Instruction) -> bool:
    return (binary.op, binary.arg) == versions.operator("a[b]")


def _variable(value: Value) -> str | None:
    load = maker(value)
    return load.arg.name if load and load.op in _VARIABLE_LOADS and not load.arg.free else None


def _name(access: Instruction) -> str:
    return access.arg if isinstance(access.arg, str) else str(access.arg.name)
