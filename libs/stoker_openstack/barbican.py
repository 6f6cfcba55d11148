"""Barbican's secrets, containers and orders. The id of each is its URL."""

from collections.abc import Awaitable, Callable, Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack.apis import BARBICAN, SECRET, SECRET_CONTAINER
from stoker_openstack.field_mapping import includes
from stoker_openstack.identity import Creator, MarkInMetadata, NewMatch
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    IMMUTABLE_NAME,
    attribute,
    between,
    immutable,
    live,
    map_items,
    map_of,
    one_of,
    schema,
)
from stoker_openstack.stages import StageContext

_BINARY = "application/octet-stream"
_STATUS = live("string", "Its status.")
_KEY_PROPERTIES = {
    "algorithm": immutable("string", "The key's algorithm, such as `aes` or `rsa`."),
    "mode": immutable("string", "The algorithm's mode, such as `cbc`."),
    "expiration": immutable("string", "When it expires, in ISO 8601.", {"custom_constraint": "expiration"}),
}


class _SameNameAndContent(NewMatch):
    """A new object with the requested name is this resource's only if it has the requested content."""

    def __init__(self, has_content: Callable[[StageContext, JsonMap, str], Awaitable[bool]]) -> None:
        super().__init__("name", unique=False, filtered=False)
        self._has_content = has_content

    async def _new_matches(self, creator: Creator, context: StageContext) -> list[str]:
        body, found = await creator.create_body(context), await super()._new_matches(creator, context)
        return [each for each in found if await self._has_content(context, body, each)]


async def _payload(context: StageContext, secret_ref: str) -> bytes:
    """Return a secret's payload, which is empty if it has none."""
    if not (content_types := (await context.cloud.get(SECRET, secret_ref)).get("content_types")):
        return b""
    path, headers = SECRET.object_path(secret_ref, "payload"), {"Accept": content_types["default"]}
    return (await context.cloud.send(BARBICAN, "GET", path, headers=headers)).content


async def _payload_text(context: StageContext, secret_ref: str) -> str:
    """Return a secret's payload as text, or in base64 if it is not UTF-8."""
    import base64

    payload = await _payload(context, secret_ref)
    try:
        return payload.decode()
    except UnicodeError:
        return base64.b64encode(payload).decode()


async def _has_payload(context: StageContext, body: JsonMap, secret_ref: str) -> bool:
    import base64

    text = body.get("payload", "").strip()
    wanted = base64.b64decode(text) if body.get("payload_content_encoding") else text.encode()
    return bool(await _payload(context, secret_ref) == wanted)


def _secret_problems(values: JsonMap) -> Iterator[str]:
    import base64

    payload, kind, encoding = map(values.get, ("payload", "payload_content_type", "payload_content_encoding"))
    if any(each is UNKNOWN for each in (payload, kind, encoding)):
        return
    if kind and not payload:
        yield '"payload_content_type" needs a "payload"'
    elif (kind == _BINARY) != bool(encoding):
        yield f'"payload_content_encoding" is needed for the content type {_BINARY}, and only for that'
    elif encoding:
        try:
            base64.b64decode(str(payload))
        except ValueError:
            yield '"payload" is not valid base64'


class Secret(RestResource):
    """A Barbican secret."""

    collection = SECRET
    identity = _SameNameAndContent(_has_payload)
    schema = schema(
        "OS::Barbican::Secret",
        "A secret in Barbican. `get_resource` gives its URL.",
        {
            "name": IMMUTABLE_NAME,
            "payload": immutable("string", "The secret itself.", sensitive=True, write_only=True),
            "payload_content_type": immutable(
                "string", "The payload's media type; by default text.", one_of("text/plain", _BINARY)
            ),
            "payload_content_encoding": immutable("string", "How a binary one is given.", one_of("base64")),
            "secret_type": immutable(
                "string",
                "What kind of secret it is.",
                one_of("symmetric", "public", "private", "certificate", "passphrase", "opaque"),
                default="opaque",
            ),
            "bit_length": immutable("integer", "The key's size.", between(0)),
            **_KEY_PROPERTIES,
        },
        {
            "status": _STATUS,
            "decrypted_payload": Attribute(
                "string", "The payload; in base64 if it is not UTF-8 text.", sensitive=True, on_request=True
            ),
        },
        check=_secret_problems,
        holds_data="persistent",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        body = {key: value for key, value in (await super().create_body(context)).items() if value}
        body["name"] = body["name"].strip()  # As Barbican stores it
        return {"payload_content_type": "text/plain"} | body if "payload" in body else body

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        if not context.asked("decrypted_payload"):
            return {}
        return {"decrypted_payload": await _payload_text(context, context.physical_id)}


async def _has_secrets(context: StageContext, body: JsonMap, container_ref: str) -> bool:
    return includes(await context.cloud.get(SECRET_CONTAINER, container_ref), body)


def _secrets_by_name(values: JsonMap) -> list[tuple[str, str]]:
    """Return the name and the URL of each secret that a container's properties list."""
    named = [(key.removesuffix("_ref"), ref) for key, ref in values.items() if key.endswith("_ref") and ref]
    return named + [(each.get("name", ""), each.get("ref", "")) for each in map_items(values, "secrets")]


def _container_problems(values: JsonMap) -> Iterator[str]:
    refs = [ref for _, ref in _secrets_by_name(values) if isinstance(ref, str) and ref]
    if len(set(refs)) < len(refs):
        yield "a container can hold each secret only once"


def _secret_ref(what: str, **options: bool) -> Property:
    return immutable("string", f"The URL of the secret that holds {what}.", **options)


_PRIVATE_KEY = {
    "name": IMMUTABLE_NAME,
    "private_key_ref": _secret_ref("the private key"),
    "private_key_passphrase_ref": _secret_ref("the private key's passphrase"),
}
_CONTAINER_ATTRIBUTES = {
    "status": _STATUS,
    "container_ref": attribute("string", "Its URL."),
    "secret_refs": live("map", "The URLs of its secrets, by name."),
    "consumers": live("list", "The services that have registered their use of it."),
}


class GenericContainer(RestResource):
    """A Barbican container. Subclasses name their secrets in properties that end in `_ref`."""

    container_type: ClassVar[str] = "generic"
    collection = SECRET_CONTAINER
    identity = _SameNameAndContent(_has_secrets)
    status = Status(busy=["PENDING"], failed=["ERROR"])
    schema = schema(
        "OS::Barbican::GenericContainer",
        "A set of named secrets. `get_resource` gives its URL.",
        {
            "name": IMMUTABLE_NAME,
            "secrets": immutable(
                "list",
                "Its secrets.",
                item=map_of(
                    name=immutable("string", "The secret's name in the container.", required=True),
                    ref=_secret_ref("the value", required=True),
                ),
            ),
        },
        _CONTAINER_ATTRIBUTES,
        check=_container_problems,
        holds_data="persistent",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        return {
            "name": self.object_name(context),
            "type": self.container_type,
            "secret_refs": [
                {"name": name, "secret_ref": ref} for name, ref in _secrets_by_name(context.desired)
            ],
        }

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"secret_refs": {each["name"]: each["secret_ref"] for each in actual["secret_refs"]}}


class CertificateContainer(GenericContainer):
    """A container for a certificate."""

    container_type = "certificate"
    schema = schema(
        "OS::Barbican::CertificateContainer",
        "A certificate with its key, as a listener needs for TLS. `get_resource` gives its URL.",
        {
            **_PRIVATE_KEY,
            "certificate_ref": _secret_ref("the certificate"),
            "intermediates_ref": _secret_ref("the intermediate certificates"),
        },
        _CONTAINER_ATTRIBUTES,
        check=_container_problems,
        holds_data="persistent",
    )


class RSAContainer(GenericContainer):
    """A container for a key pair."""

    container_type = "rsa"
    schema = schema(
        "OS::Barbican::RSAContainer",
        "An RSA key pair. `get_resource` gives its URL.",
        {**_PRIVATE_KEY, "public_key_ref": _secret_ref("the public key")},
        _CONTAINER_ATTRIBUTES,
        check=_container_problems,
        holds_data="persistent",
    )


_OF_KEYS = {
    **_KEY_PROPERTIES,
    "bit_length": immutable("integer", "The key's size."),
    "payload_content_type": immutable("string", "The media type of the generated secret."),
}
_OF_CERTIFICATES = {
    "request_type": immutable(
        "string", "How a certificate is requested.", one_of("stored-key", "simple-cmc", "custom")
    ),
    "request_data": immutable("string", "The certificate signing request."),
    "subject_dn": immutable("string", "The certificate's subject."),
    "source_container_ref": immutable("string", "The URL of the stored key pair.", field="container_ref"),
    "ca_id": immutable("string", "The authority that signs the certificate."),
    "profile": immutable("string", "The authority's profile for the certificate."),
}
_PARTS = {
    "public_key": Attribute("string", "The generated public key.", on_request=True),
    "private_key": Attribute("string", "The generated private key.", sensitive=True, on_request=True),
    "certificate": Attribute("string", "The issued certificate.", on_request=True),
    "intermediates": Attribute("string", "The intermediate certificates.", on_request=True),
}


def _order_problems(values: JsonMap) -> Iterator[str]:
    allowed = {
        "key": {*_OF_KEYS},
        "asymmetric": {*_OF_KEYS, "pass_phrase"},
        "certificate": {*_OF_CERTIFICATES},
    }
    if (kind := values.get("type")) not in allowed:
        return
    for name in sorted(values.keys() - allowed[kind] - {"name", "type"}):
        yield f'"{name}" does not apply to an order of the type {kind}'
    if kind != "certificate" and not {"algorithm", "bit_length"} <= values.keys():
        yield f'an order of the type {kind} needs "algorithm" and "bit_length"'
    if "profile" in values and "ca_id" not in values:
        yield '"profile" needs "ca_id"'


class Order(RestResource):
    """A Barbican order. All properties but its type are in its `meta`."""

    collection = BARBICAN.collection("orders", id_field="order_ref", ids_are_urls=True)
    identity = MarkInMetadata("meta")
    status = Status(busy=["PENDING"], failed=["ERROR"], reason=["error_reason"])
    schema = schema(
        "OS::Barbican::Order",
        "Has Barbican generate a key or a key pair. A delete leaves what was generated.",
        {
            "name": IMMUTABLE_NAME,
            "type": immutable(
                "string",
                "What to generate. Current releases of Barbican refuse `certificate`.",
                one_of("key", "asymmetric", "certificate"),
                required=True,
            ),
            "pass_phrase": immutable(
                "string", "Encrypts the private key.", field="passphrase", sensitive=True, write_only=True
            ),
            **_OF_KEYS,
            **_OF_CERTIFICATES,
        },
        {
            "status": _STATUS,
            "order_ref": attribute("string", "Its URL."),
            "secret_ref": attribute("string", "The URL of a generated key."),
            "container_ref": attribute("string", "The URL of a generated key pair or certificate."),
            **_PARTS,
        },
        check=_order_problems,
        holds_data="persistent",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        meta = await super().create_body(context)
        return {"type": meta.pop("type"), "meta": meta}

    async def fetch(self, context: StageContext) -> JsonMap:
        """Return the order without its passphrase, in either spelling."""
        actual = await super().fetch(context)
        meta = {key: value for key, value in actual["meta"].items() if not key.endswith("phrase")}
        return actual | {"meta": meta}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        if not (context.asked(*_PARTS) and actual.get("container_ref")):
            return {}
        container = await context.cloud.get(SECRET_CONTAINER, actual["container_ref"])
        return {
            each["name"]: await _payload_text(context, each["secret_ref"])
            for each in container["secret_refs"]
            if context.asked(each["name"])
        }
