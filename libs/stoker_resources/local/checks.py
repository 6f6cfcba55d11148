"""Checks of the local types' properties. They do no I/O, so validation can run them."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, Json, JsonMap


def parse_mode(mode: Json) -> int | None:
    """Return a mode as a number, or None if it is invalid.

    Text is read as octal. A number is taken as it is, because YAML reads 0644 as 420.
    """
    if isinstance(mode, str) and 3 <= len(mode) <= 4 and set(mode) <= set("01234567"):
        return int(mode, 8)
    return mode if type(mode) is int and 0 <= mode <= 0o777 else None


def _invalid_text(place: str, text: Json) -> Iterator[str]:
    """Yield a problem if the text cannot be passed to the operating system."""
    if isinstance(text, str) and ("\0" in text or _has_surrogate(text)):
        yield f"{place} has a NUL or a lone surrogate in it"


def _has_surrogate(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def path_problems(properties: JsonMap) -> Iterator[str]:
    """Yield what is wrong with the properties of a file or directory."""
    path, mode, content = properties.get("path"), properties.get("mode", UNKNOWN), properties.get("content")
    yield from _invalid_text("path", path)
    if path is None or (isinstance(path, str) and path.rstrip("/").rpartition("/")[2] in ("", ".", "..")):
        yield "path must end in a name"
    if mode is not UNKNOWN and parse_mode(mode) is None:
        yield 'mode must be octal digits in quotes, as in "0644"'
    if isinstance(content, str) and _has_surrogate(content):
        yield "content has a lone surrogate in it, which UTF-8 cannot store"


def _program_problems(properties: JsonMap, *commands: str) -> Iterator[str]:
    """Yield what is wrong with the named commands, their directory and their environment."""
    for name in commands:
        arguments = properties.get(name)
        for index, argument in enumerate(arguments if isinstance(arguments, list) else ()):
            yield from _invalid_text(f"{name}[{index}]", argument)
            if argument is None:
                yield f"{name}[{index}] is null"
    yield from _invalid_text("directory", properties.get("directory"))
    environment = properties.get("environment")
    for name, value in environment.items() if isinstance(environment, dict) else ():
        if not name or "=" in str(name) or not str(name).isprintable():
            yield f"environment has {name!r}, which cannot be a variable's name"
        yield from _invalid_text(f"environment.{name}", value)


def command_problems(properties: JsonMap) -> Iterator[str]:
    """Yield what is wrong with the properties of a command."""
    yield from _program_problems(properties, "create", "update", "delete")
    if not any(properties.get(verb) for verb in ("create", "update", "delete")):
        yield "give at least one of create, update and delete"


def process_problems(properties: JsonMap) -> Iterator[str]:
    """Yield what is wrong with the properties of a process."""
    yield from _program_problems(properties, "command")
    if not properties.get("command"):
        yield "command must name a program"
    ready = properties.get("ready")
    if not isinstance(ready, dict):
        return
    path = ready.get("path")
    if path is not None and "port" not in properties:
        yield "ready.path needs a port"
    if ready.get("contains") is not None and path is None:
        yield "ready.contains needs ready.path"
    if isinstance(path, str) and not (path.startswith("/") and all(" " < c <= "~" for c in path)):
        yield 'ready.path must start with "/" and be URL-encoded'
