"""The verifier rejects each kind of mistake that would crash the interpreter."""

import opcode

import pytest
from support import DEEP

from tco import TailCallWarning, explain, tco
from tco.assembler import versions
from tco.assembler.codec import decode, encode
from tco.assembler.instructions import Instruction, Slot, label
from tco.assembler.verify import verify
from tco.core.verdicts import Refusal


def sample(given):
    later = given
    return later


def assemble(*body):
    resume, *_ = decode(sample.__code__)
    instructions = [item if isinstance(item, Instruction) else resume.becomes(*item) for item in body]
    return verify(encode([resume, *instructions], sample.__code__)[0])


START, GIVEN, LATER, RETURN = label(), Slot("given"), Slot("later"), ("RETURN_VALUE",)
MISTAKES = {
    "two paths join with 0 and 1": [START, ("LOAD_FAST", GIVEN), ("JUMP", START)],
    "takes more than the stack holds": [("POP_TOP",), RETURN],
    "leaves values on the stack": [("LOAD_FAST", GIVEN), ("LOAD_FAST", GIVEN), RETURN],
    "runs off the end": [("NOP",)],
    "may take a NULL": [("PUSH_NULL",), RETURN],
    "needs a cell": [("LOAD_DEREF", GIVEN), RETURN],
}
if "LOAD_FAST_CHECK" in opcode.opmap:
    MISTAKES["may be unbound"] = [("LOAD_FAST", LATER), RETURN]
if "LOAD_FAST_BORROW" in opcode.opmap:
    MISTAKES["borrowed"] = [("LOAD_FAST_BORROW", GIVEN), ("STORE_FAST", LATER), ("LOAD_FAST", LATER), RETURN]


def test_sound_code_passes():
    code = assemble(("LOAD_FAST", GIVEN), ("STORE_FAST", LATER), ("LOAD_FAST", LATER), RETURN)
    assert type(sample)(code, {})(7) == 7


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_rejected(message):
    with pytest.raises(Refusal, match=message):
        assemble(*MISTAKES[message])


def test_an_unknown_opcode_is_refused():
    with pytest.raises(Refusal, match="the opcode TELEPORT is unknown"):
        versions.takes_and_leaves(Instruction("TELEPORT"))


def test_an_unknown_interpreter_falls_back(monkeypatch):
    monkeypatch.setattr(versions, "SUPPORTED", False)

    def go(n):
        return go(n - 1) if n else "end"

    with pytest.warns(TailCallWarning, match="bytecode of cpython 3.* is unknown"):
        assert tco(backend="bytecode")(go) is go
    assert (tco(go)(DEEP), explain(tco(go)).backend) == ("end", "ast")


def test_a_rejected_rewrite_falls_back(monkeypatch):
    monkeypatch.setattr("tco.assembler.writer.StackWriter.pop_to", lambda self, depth: None)

    @tco
    def go(n):
        for _ in range(n):
            return go(n - 1)
        return "end"

    assert (go(DEEP), explain(go).backend) == ("end", "ast")
    assert "the verifier rejects" in explain(go).why
