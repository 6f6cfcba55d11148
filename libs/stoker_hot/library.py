"""The way into the template language: a revision's templates, from which each stack gets its scope."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

from stoker_hot.bundle import Bundle
from stoker_hot.definitions import Definition, Identity, Resolved
from stoker_hot.errors import Fault, Miss, show
from stoker_hot.evaluation import Facts
from stoker_hot.limits import DEFAULT_LIMITS, Limits
from stoker_hot.locations import locate, shortened
from stoker_hot.registry import Registry
from stoker_hot.schema import Catalog, Constraint
from stoker_hot.scope import Scope
from stoker_hot.template import Template, compiled_template
from stoker_hot.values import Json, JsonMap

__all__ = ["Bundle", "Definition", "Facts", "Identity", "Library", "Resolved", "Scope"]


class Library:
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
        self.folder = bundle.name
        """Messages name files from the folder of this URL."""
        self._templates: dict[str | None, Template] = {}
        self._located: dict[tuple[str, str | None], str] = {}
        self._mentioned: dict[str, bool] = {}

    def root(self, identity: Identity) -> Scope:
        return self.unchecked_root(identity).checked()

    def unchecked_root(self, identity: Identity, *, partial: bool = False) -> Scope:
        """With `partial`, what is not given is UNKNOWN instead of missing."""
        scope = Scope(self, self.template(None), identity, self.registry)
        scope.bind(self.bundle.environment.get("parameters") or {}, partial=partial)
        return scope

    def restore(self, binding: Json, identity: Identity) -> Scope:
        """The inverse of `Scope.binding`."""
        return Scope.restore(self, binding, identity)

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
                near = [shortened(key, base or root) for key in files]
                message = f"the file {show(name)} was not found among those given with the template"
                raise Fault(message, hint=Miss(name, near), certain=True)
            self._located[name, base] = key
        return self._located[name, base]

    def mentions(self, word: str) -> bool:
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
        return shortened(self.bundle.name if file is None else file, self.folder)
