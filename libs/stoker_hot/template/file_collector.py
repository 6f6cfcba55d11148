"""Finds the files that a template and its environments need. The caller does the reading."""

import base64
import codecs
from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias

from stoker_hot.diagnostics.errors import Diagnostic, TemplateError
from stoker_hot.diagnostics.limits import DEFAULT_LIMITS, Limits
from stoker_hot.expressions.versions import AWS, HEAT_CFN, HOT, LATEST
from stoker_hot.syntax.document import Document
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.environment import template_targets
from stoker_hot.template.locations import display_name, joined
from stoker_hot.template.registry import is_template_file
from stoker_hot.template.request import bundle_from_request
from stoker_hot.template.template import compiled_template
from stoker_hot.values import Json, JsonMap

Reader: TypeAlias = Callable[[str], bytes | None]
"""Gives the content at a URL, or None if there is none."""

_MARKS: Final = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decoded(data: bytes, name: str) -> str:
    """A template or environment as an editor saved it. An encoding that would be a guess is refused."""
    unmarked = "utf-16-le" if data[1:2] == b"\0" else "utf-16-be" if data[:1] == b"\0" else "utf-8-sig"
    encoding = next((it for mark, it in _MARKS if data.startswith(mark)), unmarked)
    try:
        return data.decode(encoding).removesuffix("\x1a")
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        place = {"line": before.count(b"\n") + 1, "column": len(before) - before.rfind(b"\n")}
        message = (
            f"the byte 0x{error.object[error.start]:02X} is not valid {encoding.removesuffix('-sig').upper()}"
        )
        found = Diagnostic("error", message, name, suggestion="Save the file as UTF-8.")
        raise TemplateError([found._replace(line=place["line"], column=place["column"])]) from None


class FileCollector:
    """A file that a template names but that does not exist is left out: validation shows who wants it."""

    def __init__(self, read: Reader, limits: Limits = DEFAULT_LIMITS, folder: str = "") -> None:
        self.files: dict[str, str] = {}
        self._read = read
        self._limits = limits
        self._folder = folder
        self._seen: set[str] = set()
        self._size = 0

    def build_request(self, template: str | None, environments: Sequence[str]) -> JsonMap:
        """The parts of a request's body, from URLs. Texts are sent as saved, so that errors have lines."""
        body: JsonMap = {"files": self.files, "environment_files": list(environments)}
        if template is not None:
            text = self._required(template)
            body |= {"template": text, "template_name": template}
            self._follow(list(self._wanted_by(text, template)))
        for url in environments:
            self.files[url] = self._required(url)
            environment = Document(self.files[url], self._limits).value
            registry = environment.get("resource_registry") if isinstance(environment, dict) else None
            targets = template_targets(registry, url) if isinstance(registry, dict) else ()
            self._follow([(base, table[key], True) for table, key, base in targets])
        return body

    def _load(self, url: str) -> bytes | None:
        data = self._read(url)
        self._size += len(data or b"")
        if self._size > self._limits.max_request_bytes:
            limit = f"the limit is max_request_bytes = {self._limits.max_request_bytes:,}"
            raise self._error(url, f"with this file, the request is too large ({limit})")
        return data

    def _error(self, url: str, message: str) -> TemplateError:
        return TemplateError([Diagnostic("error", message, display_name(url, self._folder))])

    def _required(self, url: str) -> str:
        if (data := self._load(url)) is None:
            raise self._error(url, "there is no such file")
        return decoded(data, display_name(url, self._folder))

    def _follow(self, pending: list[tuple[str, str, bool]]) -> None:
        while pending:
            base, name, as_template = pending.pop()
            url = joined(base, name)
            remote_reads_local = url.lower().startswith("file:") and not base.startswith("file:")
            if url in self._seen or remote_reads_local:
                continue
            self._seen.add(url)
            if (data := self._load(url)) is not None:
                text = decoded(data, display_name(url, self._folder)) if as_template else _content(data)
                self.files[url] = text
                if any(key in text for key in (HOT, AWS, HEAT_CFN)):
                    pending += self._wanted_by(text, url)

    def _wanted_by(self, text: str, url: str) -> Iterator[tuple[str, str, bool]]:
        """Types are found wherever they stand, since a group or a parameter's default may hold one."""
        pending: list[Json] = [compiled_template(text, self._limits).document.value]
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending += value
            elif isinstance(value, dict):
                pending += value.values()
                if isinstance(name := value.get("get_file"), str):
                    yield url, name, False
                chain = value.get("resources")
                for kind in (
                    value.get("type"),
                    value.get("Type"),
                    *(chain if isinstance(chain, list) else ()),
                ):
                    if isinstance(kind, str) and is_template_file(kind):
                        yield url, kind, True


def _content(data: bytes) -> str:
    """For `get_file`: text exactly as it is, and anything else in Base64, as Heat's client sends it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return base64.b64encode(data).decode()


def load_global_environment(urls: Sequence[str], read: Reader, limits: Limits = DEFAULT_LIMITS) -> Bundle:
    """The operator's global environment, with the templates that it maps types to."""
    body = FileCollector(read, limits).build_request(None, urls)
    merged = bundle_from_request(body | {"template": {HOT: LATEST.date}}, limits)
    files = {url: text for url, text in merged.files.items() if url not in urls}
    return Bundle(merged.template, files, merged.environment, warnings=merged.warnings)
