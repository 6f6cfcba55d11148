"""Jobs that show a stored revision."""

import json
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from stoker_api.encoding import encode
from stoker_api.masking import Masker
from stoker_api.workers.context import WorkerContext
from stoker_api.workers.stored import DecryptedTree, StackRevision, group_template
from stoker_converge.container_types.group_spec import is_group
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.syntax.document import Document
from stoker_hot.template.parameters import secret_texts
from stoker_hot.template.registry import is_template_file
from stoker_hot.validation import heat_views
from stoker_hot.values import Json, JsonMap
from stoker_store.api.trees import EncryptedTree

Part: TypeAlias = Literal["template", "environment", "files"]


def show_part(
    context: WorkerContext, current: StackRevision, wanted: Part, tree: EncryptedTree | None, *, masked: bool
) -> bytes:
    """`tree` is given if the stack may be a group."""
    template_set = current.template_set(context)
    shown = _Shown(template_set, current.stack.decrypt(context.vault).secrets)
    if wanted == "environment":
        return encode(shown.environment())
    if wanted == "files":
        return encode(shown.files() if masked else heat_views.bundle_files(template_set))
    if tree is not None:
        opened = DecryptedTree(context, tree)
        if (owner := opened.owner(current.stack.id)) and is_group(owner.resolved_type):
            return encode(shown.masker.value(group_template(opened.shown()[current.stack.id])))
    return encode(shown.template() if masked else heat_views.template_as_json(template_set))


def show_revision(context: WorkerContext, stored: StackRevision, about: JsonMap) -> bytes:
    return encode({"revision": about | masked_revision(context, stored)})


def masked_revision(context: WorkerContext, stored: StackRevision) -> JsonMap:
    template_set = context.template_set(stored.revision.decrypt(context.vault))
    shown = _Shown(template_set, stored.stack.decrypt(context.vault).secrets)
    return {"template": shown.template(), "files": shown.files(), "environment": shown.environment()}


class _Shown:
    """A revision with its hidden values masked, wherever they are written."""

    def __init__(self, template_set: TemplateSet, known: Sequence[str]) -> None:
        self._template_set = template_set
        self._parsed: dict[str, Json] = {}
        self._secrets = [*known, *self._hidden_values()]
        self.masker = Masker(self._secrets)

    def _hidden_values(self) -> Iterator[str]:
        """Defaults too, and those in an environment file that a later one overrode."""
        template_set, files = self._template_set, self._template_set.bundle.files
        templates = map(template_set.template, [None, *filter(is_template_file, files)])
        hidden = [it for template in templates for it in template.parameters.values() if it.hidden]
        names = {parameter.name for parameter in hidden}
        for parameter in hidden:
            yield from secret_texts(parameter.default)
        for key, text in files.items():
            if any(name in text for name in names):
                self._parsed[key] = Document(text, template_set.limits).value
        for source in (template_set.bundle.environment, *self._parsed.values()):
            for section in ("parameters", "parameter_defaults") if isinstance(source, dict) else ():
                if isinstance(values := source.get(section), dict) and "heat_template_version" not in source:
                    yield from secret_texts([values[name] for name in names & values.keys()])

    def template(self) -> Json:
        return self.masker.value(heat_views.template_as_json(self._template_set))

    def environment(self) -> JsonMap:
        shown = heat_views.masked_environment(self._template_set)
        return shown | {key: self.masker.value(shown[key]) for key in ("parameters", "parameter_defaults")}

    def files(self) -> dict[str, str]:
        return {
            key: self._file(key, text) for key, text in heat_views.bundle_files(self._template_set).items()
        }

    def _file(self, key: str, text: str) -> str:
        """YAML can fold or escape a value beyond recognition. Such a file is shown as JSON."""
        parsed, masked = self._parsed.get(key), self.masker.value(text)
        held = set(secret_texts(parsed)).intersection(self._secrets)
        if any(secret not in text or secret in masked for secret in held):
            return json.dumps(self.masker.value(parsed), indent=2)
        return str(masked)
