"""The way into the template language: a revision's templates, from which each stack gets its scope."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

from stoker_hot.diagnostics.errors import Fault, Miss, show
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.schema import Catalog, Constraint
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.locations import display_name, locate
from stoker_hot.template.registry import Registry
from stoker_hot.template.template import Template, compiled_template
from stoker_hot.values import JsonMap


class TemplateSet:
    """It reads nothing until it is asked, and each text only once."""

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
        """Those of plug-ins. Only validation calls them."""
        self.work = 0
        """What its scopes have spent on evaluation so far; 256 KiB is about a millisecond."""
        self.display_folder = bundle.name
        """Messages name files from the folder of this URL."""
        self._templates: dict[str | None, Template] = {}
        self._located: dict[tuple[str, str | None], str] = {}
        self._mentioned: dict[str, bool] = {}

    @cached_property
    def registry(self) -> Registry:
        return Registry.of(self.bundle.environment, self.catalog)

    @cached_property
    def defaults(self) -> JsonMap:
        environment = self.bundle.environment
        layers = (environment.get("global", {}), environment)
        return {
            name: value
            for layer in layers
            for name, value in (layer.get("parameter_defaults") or {}).items()
            if value is not None
        }

    def template(self, file: str | None) -> Template:
        """The template with this key in `files`, or the root's."""
        if file not in self._templates:
            source = self.bundle.template if file is None else self.bundle.files[file]
            self._templates[file] = compiled_template(source, self.limits)
        return self._templates[file]

    def find_file(self, name: str, base: str | None) -> str:
        """The key in `files` of what the template `base` calls `name`."""
        if (name, base) not in self._located:
            files, root = self.bundle.files, self.bundle.name
            key = locate(name, files, base or root, root)
            if key is None:
                near = [display_name(key, base or root) for key in files]
                message = f"the file {show(name)} was not found among those given with the template"
                raise Fault(message, hint=Miss(name, near), certain=True)
            self._located[name, base] = key
        return self._located[name, base]

    def may_read_attribute(self, word: str) -> bool:
        """Anywhere in the revision, since a parameter can hold the name of an attribute."""
        if word not in self._mentioned:
            bundle = self.bundle
            parts = (bundle.template, bundle.environment, *bundle.files.values())
            self._mentioned[word] = any(word in str(part) for part in parts)
        return self._mentioned[word]

    def file_with(self, text: str) -> str | None:
        return self._keys_by_text.get(text)

    @cached_property
    def _keys_by_text(self) -> dict[str, str]:
        return {text: key for key, text in self.bundle.files.items()}

    def file_name(self, file: str | None) -> str:
        return display_name(self.bundle.name if file is None else file, self.display_folder)
