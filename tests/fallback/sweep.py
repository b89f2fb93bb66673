"""Put every function of a file through the AST backend, as an entry and as a step. Nothing is run."""

import warnings
from inspect import CO_OPTIMIZED
from types import CodeType

from tco.core.verdicts import Refusal
from tco.tailcalls.ast.plan import SourcePlan
from tco.tailcalls.backends import backends_named
from tco.tailcalls.runtime.plans import Options


def functions_of(path):
    with warnings.catch_warnings(action="ignore"):
        codes = [compile(path.read_bytes(), str(path), "exec", dont_inherit=True)]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
        name = code.co_name
        if code.co_flags & CO_OPTIMIZED and (name == "<lambda>" or (name.isidentifier() and name != "__annotate__")):
            yield code


def outcome(code):
    """The word "rewritten", or the reason for a refusal."""
    try:
        plan = SourcePlan(code, Options(backends_named("ast")))
        entry, (step, _) = plan.write_entry(plan.alone()), plan.write_step(plan.alone(), 0)
    except Refusal as refusal:
        return str(refusal)
    for rewritten in entry, step:
        assert (rewritten.co_qualname, rewritten.co_firstlineno) == (code.co_qualname, code.co_firstlineno)
        assert set(rewritten.co_cellvars) == set(code.co_cellvars)
        assert set(rewritten.co_names) >= set(code.co_names)
        assert _nested(rewritten) <= _nested(code)
    return "rewritten"


def _nested(code):
    return {each for each in code.co_consts if isinstance(each, CodeType)}
