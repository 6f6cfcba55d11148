"""The compiled templates of one revision, which all the stacks of a tree share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

from stoker_hot.diagnostics.errors import Fault, UnknownName, quoted
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.schema import Catalog, Constraint, TypeSchema
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.locations import display_name, find_file_key
from stoker_hot.template.registry import ResourceRegistry
from stoker_hot.template.template import Template, compile_template
from stoker_hot.template.usage import AttributeUsage, PolicyUsage, attribute_usage, policy_usage
from stoker_hot.values import UNKNOWN, JsonMap


class TemplateSet:
    """A bundle together with the resource types and limits under which its templates are evaluated.

    Each template is compiled once, on first use. `Scope.for_root` binds the root template to a stack.
    """

    def __init__(
        self,
        bundle: Bundle,
        catalog: Catalog,
        limits: Limits = DEFAULT_LIMITS,
        constraints: Mapping[str, Constraint] = MappingProxyType({}),
    ) -> None:
        self.bundle = bundle
        self.catalog = catalog
        self.limits = limits
        self.constraints = constraints
        """The custom constraints of plug-ins. Only validation calls them."""
        self.work = 0
        """The evaluation work of all scopes so far, in bytes. 256 KiB takes about a millisecond."""
        self.display_folder = bundle.name
        """Messages name files relative to the folder of this URL."""
        self._templates: dict[str | None, Template] = {}
        self._file_keys: dict[tuple[str, str | None], str] = {}

    @cached_property
    def registry(self) -> ResourceRegistry:
        """The resource registry of the root stack."""
        return ResourceRegistry.from_environment(self.bundle.environment, self.catalog)

    @cached_property
    def parameter_defaults(self) -> JsonMap:
        """The stack's `parameter_defaults`, on top of those of the operator's global environment."""
        environment = self.bundle.environment
        layers = (environment.get("global", {}), environment)
        return {
            name: value
            for layer in layers
            for name, value in (layer.get("parameter_defaults") or {}).items()
            if value is not None
        }

    def hide_global_defaults(self) -> None:
        """Treat the values that only the operator's global environment gives as unknown, so none is shown."""
        own = self.bundle.environment.get("parameter_defaults") or {}
        self.parameter_defaults = {
            name: UNKNOWN if own.get(name) is None else value
            for name, value in self.parameter_defaults.items()
        }

    def template(self, file: str | None) -> Template:
        """Return the template with this key in `files`, or the root template for None."""
        if file not in self._templates:
            source = self.bundle.template if file is None else self.bundle.files[file]
            self._templates[file] = compile_template(source, self.limits)
        return self._templates[file]

    def find_file(self, name: str, base_file: str | None) -> str:
        """Return the key in `files` of the file that the template `base_file` refers to as `name`."""
        if (name, base_file) not in self._file_keys:
            files, root = self.bundle.files, self.bundle.name
            key = find_file_key(name, files, base_file or root, root)
            if key is None:
                choices = [display_name(key, base_file or root) for key in files]
                message = f"the file {quoted(name)} was not found among those given with the template"
                raise Fault(message, hint=UnknownName(name, choices), unconditional=True)
            self._file_keys[name, base_file] = key
        return self._file_keys[name, base_file]

    def may_read_attribute(self, name: str) -> bool:
        """Return whether a `get_attr` anywhere in the revision may read an attribute with this name."""
        return name in self._attribute_usage.attributes

    def may_read_from(self, path: Sequence[str], attributes: Sequence[str]) -> bool:
        """Return whether a `get_attr` may read any of these attributes from one resource.

        `path` has the names of the resource and of the stacks and groups that contain it.
        """
        usage = self._attribute_usage
        if usage.whole_resources is None or not usage.whole_resources.isdisjoint(path):
            return True
        is_named = usage.resources is None or not usage.resources.isdisjoint(path)
        return is_named and not usage.attributes.isdisjoint(attributes)

    @cached_property
    def _attribute_usage(self) -> AttributeUsage:
        return attribute_usage(self.template(None), self.bundle, self.limits)

    def stored_bundle(self) -> Bundle:
        """Return the bundle to store, with its types' schema versions and its `moved_from` paths."""
        if (versions := self.bundle.schema_versions) is None:
            versions = {name: schema.version for name, schema in self.catalog.items() if schema.version > 1}
        return replace(self.bundle, schema_versions=versions, moved_from=sorted(self.policy_usage.moved_from))

    def written_for(self, schema: TypeSchema) -> int:
        """Return the version of this schema that the templates were written for."""
        versions = self.bundle.schema_versions
        return schema.version if versions is None else versions.get(schema.name, 1)

    def source_texts(self) -> list[str]:
        """Return the text of the root template and of each file."""
        template = self.bundle.template
        return [template if isinstance(template, str) else str(template), *self.bundle.files.values()]

    @cached_property
    def policy_usage(self) -> PolicyUsage:
        """What the `update_policy` of any resource in the revision may ask for."""
        return policy_usage(self.template(None), self.bundle, self.limits)

    def find_file_by_text(self, text: str) -> str | None:
        """Return the key of a file with exactly this content, if there is one."""
        return self._keys_by_text.get(text)

    @cached_property
    def _keys_by_text(self) -> dict[str, str]:
        return {text: key for key, text in self.bundle.files.items()}

    def file_name(self, file: str | None) -> str:
        """Return the name that messages use for a file, or for the root template if `file` is None."""
        return display_name(self.bundle.name if file is None else file, self.display_folder)
