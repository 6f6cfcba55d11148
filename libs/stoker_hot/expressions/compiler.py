"""Compiles a template's values into expressions, and collects their references to resources."""

from functools import cache, lru_cache
from typing import Final, NamedTuple

from stoker_hot.diagnostics.errors import DocumentPath, Fault, quoted
from stoker_hot.expressions.context import Expression
from stoker_hot.expressions.functions import lookups
from stoker_hot.expressions.nodes import CallNode, ExpressionNode, IfNode, InvalidCallNode, ListNode, MapNode
from stoker_hot.expressions.versions import LATEST, VERSIONS, TemplateVersion
from stoker_hot.values import Json, JsonMap

_MAX_FUNCTION_NAME_LENGTH: Final = 29
_RESOURCE_FIELD_DEPTH: Final = 3
"""The length of a path such as `resources.web.properties`, whose keys are not meant as functions."""


class BranchGuard(NamedTuple):
    """An `if` around a reference, and the value of the condition that selects the reference's branch."""

    node: IfNode
    taken_when: bool


class ResourceReference(NamedTuple):
    """A reference to a resource. It is a dependency only if every `if` around it takes its branch."""

    name: Expression
    path: DocumentPath
    guards: tuple[BranchGuard, ...] = ()


class FileReference(NamedTuple):
    """A `get_file` call whose argument is written out."""

    name: str
    path: DocumentPath


class ExpressionCompiler:
    """Compiles the values of one template. Warnings are appended to `faults`."""

    def __init__(self, version: TemplateVersion, resources: JsonMap, faults: list[Fault]) -> None:
        self.references: list[ResourceReference] = []
        """The references found so far. The caller replaces this list before each resource."""
        self.file_references: list[FileReference] = []
        self.substituted_paths: list[DocumentPath] = []
        """The paths of the values that functions convert to text, and insert into another text."""
        self._version = version
        self._resources = resources
        self._faults = faults
        self._functions = version.functions
        self._guards: tuple[BranchGuard, ...] = ()

    def compile(self, value: Json, path: DocumentPath) -> Expression:
        """Return a node for `value`, or `value` itself if it contains no function call."""
        if type(value) is dict:
            if len(value) == 1:
                (name,) = value
                if name in self._functions or name in self._version.functions:
                    return self._compile_call(name, value[name], (*path, name))
                if (
                    len(name) <= _MAX_FUNCTION_NAME_LENGTH
                    and len(path) > _RESOURCE_FIELD_DEPTH
                    and (hint := _function_hint(name, self._version))
                ):
                    message = f"{quoted(name)} is not a function here, so this map stays as it is"
                    self._faults.append(Fault(message, (*path, name), hint=hint, at_key=True, warning=True))
            nodes = self._compile_items(value, path)
            return value if nodes is None else MapNode({**value, **nodes})
        if type(value) is list and (nodes := self._compile_items(value, path)):
            return ListNode([nodes.get(index, item) for index, item in enumerate(value)])
        return value

    def compile_condition(self, value: Json, path: DocumentPath) -> Expression:
        """Compile a value in which only the condition functions are allowed."""
        outer, self._functions = self._functions, self._version.condition_functions
        compiled = self.compile(value, path)
        self._functions = outer
        return compiled

    def _compile_items(self, collection: Json, path: DocumentPath) -> dict[Json, ExpressionNode] | None:
        """Return the items that compile to nodes, by key or index, or None if there are none."""
        nodes: dict[Json, ExpressionNode] | None = None
        for key, item in collection.items() if type(collection) is dict else enumerate(collection):
            if type(item) is dict or type(item) is list:
                node = self.compile(item, (*path, key))
                if node is not item:
                    nodes = nodes or {}
                    nodes[key] = node
        return nodes

    def _compile_call(self, name: str, source: Json, path: DocumentPath) -> ExpressionNode:
        """Compile a call whose argument is written as `source`, and record any reference that it makes."""
        function = self._functions.get(name)
        if function is None:
            if self._version.functions[name]:
                return InvalidCallNode(f"{name} cannot be used in a condition", path)
            last = max(version.date for version in VERSIONS if version.functions.get(name))
            message = f"{name} is not in version {self._version.date}; the last that has it is {last}"
            return InvalidCallNode(message, path)
        if function.role in ("attribute", "if"):  # their arguments are taken apart below
            try:
                function.check_argument(name, source)
            except Fault as fault:
                return InvalidCallNode(fault.message, path, fault.hint)
        if function.role == "if":
            return self._compile_if(source, path)
        if function.role == "ref" and isinstance(source, str) and source in self._resources:
            function = lookups.GET_RESOURCE
        argument = self.compile(source, path)
        if isinstance(argument, ListNode):
            argument.positional = True
        if function.role == "resource":
            self.references.append(ResourceReference(argument, path, self._guards))
        elif function.role == "attribute":
            resource = argument.items[0] if isinstance(argument, ListNode) else argument[0]
            self.references.append(ResourceReference(resource, (*path, 0), self._guards))
        elif function.role == "file" and isinstance(source, str):
            self.file_references.append(FileReference(source, path))
        elif function.role == "substitution":
            self._note_substitutions(source, path)
        return CallNode(function, argument, path)

    def _note_substitutions(self, source: Json, path: DocumentPath) -> None:
        """Record the values in the map of `str_replace`, `repeat` or `Fn::Replace`."""
        arguments = dict(enumerate(source)) if isinstance(source, list) else source
        for key in ("params", "for_each", 0) if isinstance(arguments, dict) else ():
            if isinstance(values := arguments.get(key), dict):
                self.substituted_paths += [(*path, key, name) for name in values]

    def _compile_if(self, arguments: list[Json], path: DocumentPath) -> IfNode:
        node = IfNode(self.compile_condition(arguments[0], (*path, 0)), (*path, 0))
        outer = self._guards
        self._guards = (*outer, BranchGuard(node, taken_when=True))
        node.then = self.compile(arguments[1], (*path, 1))
        if len(arguments) > 2:
            self._guards = (*outer, BranchGuard(node, taken_when=False))
            node.otherwise = self.compile(arguments[2], (*path, 2))
        self._guards = outer
        return node


def _typo_variants(name: str) -> set[str]:
    """Return `name` and each copy that lacks one character. Names that share a variant are one typo apart."""
    folded = name.lower().replace("-", "_")
    return {folded, *(folded[:index] + folded[index + 1 :] for index in range(len(folded)))}


@cache
def _misspellings(version: TemplateVersion) -> dict[str, str]:
    """Map the likely misspellings of a version's functions to the correct names."""
    names = [name for name, function in version.functions.items() if function and not name.isalpha()]
    longhand = {"get_attribute": "get_attr", "get_parameter": "get_param", "string_replace": "str_replace"}
    typos = {variant: name for name in names for variant in _typo_variants(name)}
    return typos | {long: short for long, short in longhand.items() if short in names}


@lru_cache(maxsize=4096)
def _function_hint(key: str, version: TemplateVersion) -> str:
    """Return advice if the only key of a map looks like a function, and otherwise an empty string.

    Names that are ordinary words, such as `filter`, get no advice, because they are usually data.
    """
    distinctive = not key.isalpha() or key in ("yaql", "repeat", "if")
    if distinctive and not version.cfn and LATEST.functions.get(key):
        first = min(other.date for other in VERSIONS if other.functions.get(key) and not other.cfn)
        return f"It needs heat_template_version {first} or later."
    known = _misspellings(version)
    intended = next((known[variant] for variant in sorted(_typo_variants(key)) if variant in known), None)
    return f"Did you mean {quoted(intended)}?" if intended else ""
