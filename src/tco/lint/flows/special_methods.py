"""What an operator or a built-in function may run by a special method, or a wrapper by a built-in type's method name.

Nearly every class has some of these methods, so one is named only on evidence that the operand is of its class: an
annotation, a construction, or other recursion through the same field.
"""

from __future__ import annotations

from tco.lint.flows.handovers import Handovers
from tco.lint.flows.kinship import Kinship
from tco.lint.flows.receivers import instances_among
from tco.lint.flows.search import Flows
from tco.lint.flows.uses import Use
from tco.lint.flows.value_flows import Destination
from tco.lint.names.library import PASSED_TO_ITEMS, SPECIAL_FALLBACKS
from tco.lint.names.meanings import ClassOrInstance
from tco.lint.names.members import Members
from tco.lint.names.resolver import Names
from tco.lint.source.outline import AnySite, Expression, Outline, is_special, last_name


class SpecialMethods:
    """Finds the methods that may be run on an operand, for names too common to go by."""

    def __init__(self, names: Names, members: Members, handovers: Handovers, flows: Flows) -> None:
        self._names = names
        self._members = members
        self._flows = flows
        self._kinship = Kinship(names, members, handovers)
        self._helpers: dict[Outline, set[str]] = {}

    def run_on(self, operand: Expression, method: str, site: AnySite) -> list[Destination]:
        """What `site` may run as `method` of `operand`, or of what that holds."""
        caller, outline = site.scope.function, site.scope.outline
        names = method, *SPECIAL_FALLBACKS.get(method, ())
        wanted = [name for name in names if self._members.is_known_near(outline, name)]
        if not wanted:
            return []
        reaches_items = not PASSED_TO_ITEMS.isdisjoint(wanted)
        instances = instances_among(self._flows.receivers.types(operand, site.scope, site.start), reaches_items)
        if instances is not None:
            return [target for instance in instances for target in self._flows.method_of(instance, method)]
        if is_special(caller.name) or caller.name == method or caller.name in self._helpers_in(outline):
            return self._by_evidence(operand, method, site, reaches_items)
        if not outline.mentions_tco:
            return []
        # Where a promise may be made, an operator's method that leads back to a plain function is evidence enough.
        if reaches_items:
            return self._by_evidence(operand, method, site, reaches_items)
        return [self._flows.any_method(name, outline) for name in wanted]

    def _helpers_in(self, outline: Outline) -> set[str]:
        """The names that a module's methods for text, comparing and hashing call. Those may recur for them."""
        if outline not in self._helpers:
            methods = (scope for scope in outline.scopes if scope.name in PASSED_TO_ITEMS)
            self._helpers[outline] = {last_name(site.expression) for method in methods for site in method.calls}
        return self._helpers[outline]

    def _by_evidence(self, operand: Expression, method: str, site: AnySite, reaches_items: bool) -> list[Destination]:
        """The methods of the instances that flow to an operand, and those of the caller's kind if it may be one."""
        found = self._flows.held_by(operand, site.scope, site.start, Use(method=method))
        if reaches_items:
            found += self._flows.held_by(operand, site.scope, site.start, Use(items=1, method=method))
        owner = site.scope.function.owner
        if owner and self._kinship.is_own_kind(operand, site.scope, site.start, reaches_items):
            root = next(base for base in reversed(self._names.ancestry(owner)) if base)
            found += self._flows.method_of(ClassOrInstance(root, instance=True, exact=False), method)
        return found
