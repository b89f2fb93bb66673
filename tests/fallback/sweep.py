"""Put every function of a file through the AST backend, as an entry and as a private copy. Nothing is run."""

import warnings
from inspect import CO_OPTIMIZED
from types import CodeType

from tco.core.verdicts import Refusal, Shape
from tco.tailcalls.ast.plan import AstPlan
from tco.tailcalls.backends import backends_named
from tco.tailcalls.runtime.forms import Form
from tco.tailcalls.runtime.plans import Options, Setting, convention


def functions_of(path):
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(path.read_bytes(), str(path), "exec", dont_inherit=True)]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, CodeType))
        name = code.co_name
        if code.co_flags & CO_OPTIMIZED and (name == "<lambda>" or (name.isidentifier() and name != "__annotate__")):
            yield code


def rewrites(plan):
    """The entry, and the copy for a call that lends every argument."""
    count = plan.code.co_argcount
    calls = convention(Setting(plan.options, plan.kind), Form(Shape(count), lent=frozenset(range(count))))
    return plan.entry(knows_itself=True), plan.write_copy(calls).code


def outcome(code):
    """The word "rewritten", or the reason for a refusal."""
    try:
        plan = AstPlan(code, Options(backends_named("ast")))
        entry, copy = rewrites(plan)
    except Refusal as refusal:
        return str(refusal)
    for rewritten in entry, copy:
        assert_like(rewritten, code)
    return "rewritten"


def assert_like(rewritten, code):
    """What the AST backend writes must keep the names, cells and nested code of the compiler's own."""
    assert (rewritten.co_qualname, rewritten.co_firstlineno) == (code.co_qualname, code.co_firstlineno)
    assert set(rewritten.co_cellvars) == set(code.co_cellvars)
    assert set(rewritten.co_names) >= set(code.co_names)
    assert _nested(rewritten) <= _nested(code)


def _nested(code):
    return {(inner.co_qualname, inner.co_firstlineno) for inner in code.co_consts if isinstance(inner, CodeType)}
