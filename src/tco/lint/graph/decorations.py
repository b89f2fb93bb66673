"""Where `@tco` and `@stacksafe` are applied."""

from __future__ import annotations

import os

from tco.lint.flows.handovers import Handovers
from tco.lint.names.meanings import STACKSAFE, TCO, ClassOrInstance, DecoratorUse, KnownFunction, Module
from tco.lint.names.resolver import Names
from tco.lint.source.outline import AnySite, Scope


class Decorations:
    """Tells which functions each decorator covers."""

    def __init__(self, names: Names, handovers: Handovers) -> None:
        self._modules = names.modules
        self.tco_uses: dict[Scope, AnySite] = {}
        """Where @tco is applied to each function, class or module."""
        self.beneath_wrapper: set[Scope] = set()
        """The functions for which it lands on another decorator's wrapper instead."""
        self._stacksafe: set[Scope] = set()
        for outline in names.files:
            for scope in outline.scopes:
                for use in names.decorator_uses(scope) if scope.decorators else ():
                    self._note(use)
        for site, callee in handovers.callees.items():
            if (callee is TCO or callee is STACKSAFE) and site.expression.arguments:
                subject = names.evaluate(site.expression.arguments[-1], site.scope, site.start)
                self._note(DecoratorUse(callee, subject, site))

    def _note(self, use: DecoratorUse) -> None:
        decorator, subject, site = use
        scopes = []
        if type(subject) is KnownFunction:
            scopes = [subject.scope]
        elif type(subject) is ClassOrInstance:
            scopes = [subject.owner]
        elif type(subject) is Module and decorator == STACKSAFE:
            inside = subject.path + os.sep
            scopes = [each.top for each, path in self._modules.paths.items() if (path + os.sep).startswith(inside)]
        elif type(subject) is Module and (outline := self._modules.outlines[subject.path]):
            scopes = [outline.top]
        if decorator == STACKSAFE:
            self._stacksafe.update(scopes)
        elif decorator == TCO and scopes and scopes[0] not in self.tco_uses:
            self.tco_uses[scopes[0]] = site
            if type(subject) is KnownFunction and subject.wrapped:
                self.beneath_wrapper.add(subject.scope)

    def meant_for_tco(self, function: Scope) -> bool:
        return bool(self.tco_uses) and not self.tco_uses.keys().isdisjoint(function.outwards())

    def under_tco(self, function: Scope) -> bool:
        return bool(self.tco_uses) and any(
            scope in self.tco_uses and scope not in self.beneath_wrapper for scope in function.outwards()
        )

    def under_stacksafe(self, function: Scope) -> bool:
        return bool(self._stacksafe) and not self._stacksafe.isdisjoint(function.outwards())
