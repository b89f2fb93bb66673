"""Compare the source analysis with the bytecode analysis, call by call."""

import ast
import sysconfig
import warnings
from pathlib import Path
from types import CodeType

from tco.analysis.bytecode_calls import find, in_source_order
from tco.analysis.syntax_calls import tail_calls
from tco.analysis.syntax_names import Function
from tco.assembler.codec import decode
from tco.assembler.flow import Flow
from tco.core.verdicts import Refusal


def library_files():
    root = Path(sysconfig.get_path("stdlib"))
    return [path for path in sorted(root.rglob("*.py")) if "site-packages" not in path.relative_to(root).parts]


def verdict(call):
    if call.obstacle:
        return call.obstacle.code
    return "tail" + ", dropped" * call.dropped + ", delegated" * call.delegated


def same_verdict(in_source, in_bytecode):
    """Both may name another obstacle, as where the compiler makes a function of a generator expression."""
    return in_source == in_bytecode or in_source[:3] == in_bytecode[:3] == "TCO"


def compare(source):
    """The source's and the bytecode's verdict on each call that both see, by the line and offset of its end.

    Also the number of code objects that the bytecode analysis refuses. The start of a span would be no good: for a
    method call, the compiler moves it to the method's name.
    """
    with warnings.catch_warnings(action="ignore"):
        tree, codes = ast.parse(source), [compile(source, "<source>", "exec", dont_inherit=True)]
    bodies = [tree, *(node for node in ast.walk(tree) if isinstance(node, Function))]
    written = {call.span[1::2]: verdict(call) for body in bodies for call in tail_calls(body).values()}
    pairs, refused = [], 0
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, CodeType))
        try:
            calls = in_source_order(find(code, Flow(decode(code))))
        except Refusal:
            refused += 1
            continue
        pairs += ((end, written[end], verdict(call)) for call in calls if (end := call.span[1::2]) in written)
    return pairs, refused
