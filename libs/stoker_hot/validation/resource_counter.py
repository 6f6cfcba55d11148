"""Counts a tree's resources without evaluating anything, so that a huge tree is refused quickly."""

from contextlib import suppress

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.registry import ResourceRegistry


class ResourceCounter:
    """Computes a lower bound on the number of resources under each template, and caches it."""

    def __init__(self, template_set: TemplateSet) -> None:
        self._template_set = template_set
        self._counts: dict[tuple[str, ResourceRegistry], int] = {}

    def lower_bound(self, file: str, registry: ResourceRegistry, depth: int = 0) -> int:
        """Count the resources without a condition in a template and those below it. A group counts as one."""
        if (file, registry) in self._counts or depth > self._template_set.limits.max_depth:
            return self._counts.get((file, registry), 0)
        count = self._counts[file, registry] = 0  # ends the recursion if the template includes itself
        for name, declaration in self._template_set.template(file).resources.items():
            if declaration.condition is not True:
                continue
            count += 1
            with suppress(Fault):  # validation reports the fault later, with its location
                if (target := registry.find(declaration.type, name)) and target.file:
                    nested_file = self._template_set.find_file(target.file, file)
                    count += self.lower_bound(
                        nested_file, registry.for_nested_stack(name, target.entry), depth + 1
                    )
        self._counts[file, registry] = count
        return count
