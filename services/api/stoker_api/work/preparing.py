"""Jobs that turn a request into a revision that is fit to store."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Final

from stoker_api.encoding import decode, encode, shallow, shaped
from stoker_api.errors import BadRequest, NotSupported, Unavailable, quoted
from stoker_api.shapes import Export, StackRequest
from stoker_api.work.bench import Bench
from stoker_api.work.fetching import fetch_template
from stoker_api.work.stored import Stored
from stoker_converge.groups import sample_members
from stoker_hot.diagnostics.errors import raise_errors
from stoker_hot.stack.identity import StackIdentity
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.syntax.document import Document
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation import heat_views
from stoker_hot.validation.validate import check_immutable, validate
from stoker_hot.values import Json, JsonMap
from stoker_resources.caller import TOKEN
from stoker_store.api.commands import NewRevision, Options

_STACK_NAME: Final = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,254}")
_MAX_TAGS: Final = 1000
_MAX_TAG_CHARACTERS: Final = 80


@dataclass(frozen=True, slots=True)
class Asker:
    project: str
    pools: set[str]
    """Those that have executors."""
    token: str | None = field(repr=False)
    """For constraints that ask the caller's cloud; None unless it is the cloud's own."""


@dataclass(frozen=True, slots=True)
class Prepared:
    name: str
    revision: NewRevision
    options: Options
    extras: JsonMap
    """The command's options."""
    description: str
    parameters: dict[str, str]


def create(bench: Bench, raw: bytes, id: str, asker: Asker) -> Prepared:
    body, request = _read(bench, raw)
    if request.stack_name is None:
        raise BadRequest("The request has no stack_name.")
    if not _STACK_NAME.fullmatch(request.stack_name):
        raise BadRequest(
            f"The stack name {quoted(request.stack_name)} is not valid. A name is a letter, then letters,"
            ' digits, "_", "." and "-", 255 characters at most.',
            "StackValidationFailed",
        )
    if request.converge:
        raise BadRequest("Only an update takes converge.")
    if request.adopt_stack_data:
        bundle, resources = _adopted(bench, body, request.adopt_stack_data)
        kind, extras = "adopt", {"resources": resources}
    else:
        bundle, kind, extras = (
            bundle_from_request(body, bench.limits, global_environment=bench.site),
            "create",
            {},
        )
    options = Options(_tags(request.tags), request.timeout_mins or None, request.disable_rollback is False)
    library = bench.strict_library(bundle, asker.pools)
    return _checked(
        bench, library, StackIdentity(id, request.stack_name, asker.project), asker, kind, options, extras
    )


def update(bench: Bench, raw: bytes, current: Stored, asker: Asker, *, patch: bool) -> Prepared:
    body, request = _read(bench, raw)
    old, stack = current.open(bench), current.stack
    bundle = bundle_from_request(
        body, bench.limits, previous=old.bundle if patch else None, global_environment=bench.site
    )
    options = Options(
        stack.tags if patch and request.tags is None else _tags(request.tags),
        request.timeout_mins or stack.timeout_minutes,
        stack.rollback if request.disable_rollback is None else not request.disable_rollback,
    )
    return _successor(bench, bundle, old, current, asker, "update", options, bool(request.converge))


def repeat(
    bench: Bench, source: Stored, current: Stored, asker: Asker, kind: str, *, converge: bool
) -> Prepared:
    """A copy of a stored revision, checked again: types and pools may have changed since."""
    stack = current.stack
    options = Options(stack.tags, stack.timeout_minutes, stack.rollback)
    return _successor(
        bench, source.open(bench).bundle, current.open(bench), current, asker, kind, options, converge
    )


def describe(bench: Bench, raw: bytes, asker: Asker, show_nested: bool, ignored: Sequence[str]) -> bytes:
    """The answer of `validate`."""
    library = bench.strict_library(
        bundle_from_request(_read(bench, raw)[0], bench.limits, global_environment=bench.site), asker.pools
    )
    with _as_caller(asker):
        return encode(heat_views.validation_response(library, sample_members, show_nested, ignored))


def _successor(
    bench: Bench,
    bundle: Bundle,
    old: TemplateSet,
    current: Stored,
    asker: Asker,
    kind: str,
    options: Options,
    converge: bool,
) -> Prepared:
    if current.stack.parent_id is not None and current.is_group(bench):
        raise NotSupported(
            f"The stack {quoted(current.stack.name)} is a group, whose members come from its properties."
            " Update the stack that defines it instead."
        )
    library, identity = (
        bench.strict_library(replace(bundle, parent=old.bundle.parent), asker.pools),
        StackIdentity(current.stack.id, current.stack.name, asker.project),
    )
    prepared = _checked(bench, library, identity, asker, kind, options, {"converge": converge})
    check_immutable(old, library)
    return prepared


def _checked(
    bench: Bench,
    library: TemplateSet,
    identity: StackIdentity,
    asker: Asker,
    kind: str,
    options: Options,
    extras: JsonMap,
) -> Prepared:
    with _as_caller(asker):
        raise_errors(validate(library, identity, sample_members))
    scope, stored = Scope.for_root(library, identity), library.bundle.to_json()
    revision = NewRevision(kind, bench.vault.seal(stored), b"delete_first" in encode(stored))
    return Prepared(
        identity.stack_name, revision, options, extras, scope.description, scope.masked_parameters()
    )


@contextmanager
def _as_caller(asker: Asker) -> Iterator[None]:
    reset = TOKEN.set(asker.token)
    try:
        yield
    except OSError:
        raise Unavailable("The cloud did not answer, so a parameter could not be checked.") from None
    finally:
        TOKEN.reset(reset)


def _read(bench: Bench, raw: bytes) -> tuple[JsonMap, StackRequest]:
    body = decode(raw)
    request = shaped(body, StackRequest)
    if request.files_container:
        raise NotSupported("This server does not read files_container. Send the files themselves.")
    if request.template is None and request.template_url and not request.adopt_stack_data:
        settings = bench.settings
        body["template"] = fetch_template(
            request.template_url, settings.template_sources, settings.max_request_bytes
        )
    return body, request


def _tags(given: str | list[str] | None) -> list[str] | None:
    tags = list(dict.fromkeys(filter(None, given.split(",") if isinstance(given, str) else given or ())))
    if len(tags) > _MAX_TAGS:
        raise BadRequest(f"A stack has at most {_MAX_TAGS} tags.")
    for tag in tags:
        if len(tag) > _MAX_TAG_CHARACTERS or "," in tag:
            raise BadRequest(f"The tag {quoted(tag)} has a comma, or over {_MAX_TAG_CHARACTERS} characters.")
    return tags or None


def _adopted(bench: Bench, body: JsonMap, data: str | JsonMap) -> tuple[Bundle, JsonMap]:
    """The export's template, with the request's files and environment laid over the export's."""
    what = "The adopt_stack_data"
    given = shallow(_parsed(bench, data, what) if isinstance(data, str) else data, what)
    export = shaped(given, Export, what)
    own = {"template": export.template, "files": export.files, "environment": export.environment}
    exported = bundle_from_request(own, bench.limits, global_environment=bench.site)
    bundle = bundle_from_request(
        body | {"template": None}, bench.limits, previous=exported, global_environment=bench.site
    )
    return bundle, given.get("resources", {})


def _parsed(bench: Bench, text: str, what: str) -> Json:
    document = Document(text, bench.limits)
    if (failure := document.failure) is not None:
        place = f" at line {failure.line}" if failure.line else ""
        raise BadRequest(f"{what} cannot be read{place}: {failure.fault.message}.")
    return document.value
