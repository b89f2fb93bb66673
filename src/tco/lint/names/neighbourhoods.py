"""Which modules' objects may turn up in a module, so that a method's name alone doesn't join unrelated files."""

from __future__ import annotations

from collections import defaultdict

from tco.core.cycles import cycles
from tco.lint.names.modules import Modules
from tco.lint.source.outline import Outline

Neighbourhood = frozenset[Outline]

_MOST_PACKAGES = 16
"""More packages than this are not one program but a collection of libraries, which know little of each other."""


class Neighbourhoods:
    """Groups the top-level packages and modules that imports connect.

    One that mentions `tco` is everyone's neighbour: a promise must not rest on a guess that two files are unrelated.
    """

    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._outlines: dict[str, list[Outline]] = defaultdict(list)
        connected: dict[str, dict[str, None]] = defaultdict(dict)
        for outline in modules.paths:
            package = modules.package_of(outline)
            self._outlines[package].append(outline)
            imported = (other for site in outline.imports for other in modules.run_by(outline, site.expression))
            for other in package, *map(modules.package_of, imported):
                connected[package][other] = connected[other][package] = None
        everything = frozenset(modules.paths)
        promising = {modules.package_of(outline) for outline in everything if outline.mentions_tco}
        self._by_package: dict[str, Neighbourhood] = {}
        for group in cycles(list(connected), connected.__getitem__):
            is_collection = sum(len(self._outlines[package]) > 1 for package in group) > _MOST_PACKAGES
            for packages in [[package] for package in group] if is_collection else [group]:
                members = frozenset(
                    outline for package in {*packages, *promising} for outline in self._outlines[package]
                )
                self._by_package.update(dict.fromkeys(packages, members))
        self._by_package.update(dict.fromkeys(promising, everything))

    def of(self, outline: Outline) -> Neighbourhood:
        return self._by_package[self._modules.package_of(outline)]

    def package_of(self, outline: Outline) -> list[Outline]:
        """The modules of the outermost package around one."""
        return self._outlines[self._modules.package_of(outline)]
