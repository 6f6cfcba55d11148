"""The job that compares two revisions. It works on their masked forms, so a diff can leak nothing."""

import difflib

import yaml

from stoker_api.encoding import encode
from stoker_api.workers.context import WorkerContext
from stoker_api.workers.definitions import masked_revision
from stoker_api.workers.stored import StackRevision
from stoker_hot.values import Json


class _Readable(yaml.SafeDumper):
    """Writes a script as a block, so that a diff shows the lines that changed. It uses no aliases."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Readable.add_representer(str, _Readable.represent_text)


def diff_revisions(context: WorkerContext, old: StackRevision | None, new: StackRevision) -> bytes:
    before, after = _parts(context, old), _parts(context, new)
    parts = [
        {"name": name, "lines": _diff(before.get(name), after.get(name))}
        for name in after | before
        if before.get(name) != after.get(name)
    ]
    numbers = {"revision": new.revision.about.number, "against": old and old.revision.about.number}
    return encode({**numbers, "parts": parts})


def _parts(context: WorkerContext, stored: StackRevision | None) -> dict[str, str]:
    if stored is None:
        return {}
    shown = masked_revision(context, stored)
    environment = {
        section: value
        for section, value in shown["environment"].items()
        if value and value != {"resources": {}}
    }
    parts = {"template": _as_yaml(shown["template"])}
    if environment:
        parts["environment"] = _as_yaml(environment)
    return parts | {f"file {key}": text for key, text in shown["files"].items()}


def _as_yaml(value: Json) -> str:
    return yaml.dump(value, Dumper=_Readable, sort_keys=False, allow_unicode=True, width=2**30)


def _diff(old: str | None, new: str | None) -> list[str]:
    before, after = ([] if text is None else text.removesuffix("\n").split("\n") for text in (old, new))
    return list(difflib.unified_diff(before, after, lineterm=""))[2:]
