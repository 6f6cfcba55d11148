"""Counts a tree's resources without evaluating anything, so that a vast one is refused at once."""

from contextlib import suppress

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.registry import Registry


class ResourceCounter:
    def __init__(self, library: TemplateSet) -> None:
        self._library = library
        self._counts: dict[tuple[str, Registry], int] = {}

    def least(self, file: str, registry: Registry, depth: int = 0) -> int:
        """The resources under a template that have no condition; a group counts as one."""
        if (file, registry) in self._counts or depth > self._library.limits.max_depth:
            return self._counts.get((file, registry), 0)
        count = self._counts[file, registry] = 0
        for name, declaration in self._library.template(file).resources.items():
            if declaration.condition is not True:
                continue
            count += 1
            with suppress(Fault):  # validation reports it, with its place
                if (target := registry.find(declaration.type, name)) and target.file:
                    inner = self._library.find_file(target.file, file)
                    count += self.least(inner, registry.child(name, target.entry), depth + 1)
        self._counts[file, registry] = count
        return count
