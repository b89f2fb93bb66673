"""Which of the given files an import means. Modules are known by their path, less any suffix."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

from tco.lint.source.files import SourceFile
from tco.lint.source.outline import Import, Outline


class Modules:
    """The given files, as modules that can import each other."""

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.outlines: dict[str, Outline | None] = {}
        """By path. A folder with no `__init__.py` among the files has no outline."""
        self.paths: dict[Outline, str] = {}
        self._folders: dict[Outline, str] = {}
        self._packages: dict[Outline, str] = {}
        self._roots: dict[str, str] = {}
        self._found: dict[tuple[str, int, str], str | None] = {}
        self._lineages: dict[str, list[Outline]] = {}
        self._top_level: dict[str, set[str]] = {}
        for file in files:
            folder, name = os.path.split(os.path.abspath(file.path))
            path = folder if name == "__init__.py" else os.path.join(folder, name.removesuffix(".py"))
            if path == folder or not self.outlines.get(path):  # A package hides a module of its name.
                self.outlines[path] = file.outline
            self.paths[file.outline] = path
            self._folders[file.outline] = folder
            for parent in _and_parents(folder):
                self.outlines.setdefault(parent, None)
            root = self._root(folder)
            top = path[len(root) :].lstrip(os.sep).partition(os.sep)[0]
            self._packages[file.outline] = os.path.join(root, top)
            self._top_level.setdefault(top, set()).add(self._packages[file.outline])

    def find(self, importer: Outline, imported: Import) -> str | None:
        """The path of the module that is imported, if it is among the files."""
        key = self._folders[importer], imported.level, imported.module
        if key not in self._found:
            self._found[key] = self._search(self._folders[importer], imported)
        return self._found[key]

    def run_by(self, importer: Outline, imported: Import) -> list[Outline]:
        """The modules that an import runs if they haven't run yet: the one that it names, and its packages."""
        path = self.find(importer, imported)
        if path is None:
            return []
        submodule = self.outlines.get(f"{path}{os.sep}{imported.name}") if imported.name else None
        return [submodule, *self._with_packages(path)] if submodule else self._with_packages(path)

    def packages_around(self, outline: Outline) -> list[Outline]:
        return self._with_packages(self._folders[outline])

    def _with_packages(self, path: str) -> list[Outline]:
        """The module at a path and the packages around it, of those that are among the files."""
        if path not in self._lineages:
            self._lineages[path] = [outline for step in _and_parents(path) if (outline := self.outlines.get(step))]
        return self._lineages[path]

    def under(self, package: str) -> list[Outline]:
        """A module, and those within it."""
        return [outline for outline, path in self.paths.items() if (path + os.sep).startswith(package + os.sep)]

    def _search(self, folder: str, imported: Import) -> str | None:
        parts = imported.module.split(".") if imported.module else []
        if imported.level:
            base = os.path.normpath(os.path.join(folder, *[os.pardir] * (imported.level - 1)))
        elif (top := self._find_top_level(self._root(folder), parts.pop(0))) is None:
            return None
        else:
            base = top
        path = os.path.join(base, *parts)
        return path if path in self.outlines else None

    def package_of(self, outline: Outline) -> str:
        """The path of the outermost package around a module, or else of the module."""
        return self._packages[outline]

    def _find_top_level(self, root: str, name: str) -> str | None:
        """Look beside the importer's top package, then above it, then for the only module of that name."""
        beside = os.path.join(root, name)
        if self.outlines.get(beside):
            return beside
        if name in sys.stdlib_module_names:
            return None
        elsewhere = self._top_level.get(name, set())
        above = [path for folder in _and_parents(root) if (path := os.path.join(folder, name)) in self.outlines]
        for path in above:
            if path in elsewhere:
                return path
        if elsewhere:
            return next(iter(elsewhere)) if len(elsewhere) == 1 else None
        return next((path for path in above if not self.outlines[path]), None)  # A namespace package.

    def _root(self, folder: str) -> str:
        """The nearest folder, going up, that is no package."""
        if folder not in self._roots:
            outside = (path for path in _and_parents(folder) if not os.path.isfile(os.path.join(path, "__init__.py")))
            self._roots[folder] = next(outside, folder)
        return self._roots[folder]


def _and_parents(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)
