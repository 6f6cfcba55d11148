"""The `OS::Heat::RandomString` type."""

from collections.abc import Iterator
from typing import NamedTuple

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import JsonMap, has_unknown
from stoker_resources.contract import ActionFailed, Call, Done, ResourceType, Step
from stoker_resources.naming import physical_name

_LOWER = "abcdefghijklmnopqrstuvwxyz"
_DIGITS = "0123456789"
CLASSES = {
    "lettersdigits": _LOWER + _LOWER.upper() + _DIGITS,
    "letters": _LOWER + _LOWER.upper(),
    "lowercase": _LOWER,
    "uppercase": _LOWER.upper(),
    "digits": _DIGITS,
    "hexdigits": _DIGITS + "ABCDEF",
    "octdigits": _DIGITS[:8],
}
_CLASS_CONSTRAINTS = [{"allowed_values": list(CLASSES)}]
_LENGTH_CONSTRAINTS = [{"range": {"min": 1, "max": 512}}]
_DEFAULT_CLASSES = [{"class": "lettersdigits", "min": 1}]
_MINIMUM = Property(
    "integer", "How many of them the string has at least.", default=1, constraints=_LENGTH_CONSTRAINTS
)


class _Alphabet(NamedTuple):
    """A set of characters, and how many of them the string must have."""

    characters: str
    minimum: int


def _alphabets(properties: JsonMap) -> list[_Alphabet]:
    """Return each set of characters that the properties select."""
    classes = properties.get("character_classes") or []
    if shorthand := properties.get("sequence"):
        classes = [*([] if classes == _DEFAULT_CLASSES else classes), {"class": shorthand}]
    sequences = properties.get("character_sequences") or []
    return [
        _Alphabet(CLASSES[each.get("class", "lettersdigits")], each.get("min", 1)) for each in classes
    ] + [_Alphabet(each.get("sequence", ""), each.get("min", 1)) for each in sequences]


def _problems(properties: JsonMap) -> Iterator[str]:
    if has_unknown({key: value for key, value in properties.items() if key != "salt"}):
        return
    alphabets = _alphabets(properties)
    if not alphabets or not all(characters for characters, _ in alphabets):
        yield "there are no characters to choose from: give a character class, and no empty sequence"
    needed, length = sum(minimum for _, minimum in alphabets), properties.get("length", 32)
    if needed > length:
        yield f"length is {length}, but the minimums of the classes and sequences add up to {needed}"


class RandomString(ResourceType):
    """A random string. It is also kept in the resource's data, so that an export carries it."""

    schema = TypeSchema(
        "OS::Heat::RandomString",
        "A random string, such as a password. It stays the same until a property changes.",
        properties={
            "length": Property(
                "integer", "How many characters it has.", default=32, constraints=_LENGTH_CONSTRAINTS
            ),
            "character_classes": Property(
                "list",
                "The named sets of characters to draw on.",
                default=_DEFAULT_CLASSES,
                item=Property(
                    "map",
                    fields={
                        "class": Property(
                            "string",
                            "The name of the set.",
                            default="lettersdigits",
                            constraints=_CLASS_CONSTRAINTS,
                        ),
                        "min": _MINIMUM,
                    },
                ),
            ),
            "character_sequences": Property(
                "list",
                "Further sets of characters to draw on, written out.",
                item=Property(
                    "map",
                    fields={
                        "sequence": Property("string", "The characters.", required=True),
                        "min": _MINIMUM,
                    },
                ),
            ),
            "sequence": Property(
                "string", "An old way to name one character class.", constraints=_CLASS_CONSTRAINTS
            ),
            "salt": Property("string", "Change this to get a new string. It is not used to make one."),
        },
        attributes={"value": Attribute("string", "The string; `get_resource` gives it too.", sensitive=True)},
        reference="value",
        check=_problems,
        holds_data="persistent",
    )

    async def create(self, call: Call) -> Step:
        for problem in _problems(call.properties):
            raise ActionFailed(problem)
        value = {"value": _generate(_alphabets(call.properties), call.properties.get("length", 32))}
        return Done(physical_name(call), attributes=value, data=value)

    async def adopt(self, call: Call) -> Step:
        value = {"value": call.data.get("value") or call.attributes.get("value")}
        return Done(attributes=value, data=value)


def _generate(alphabets: list[_Alphabet], length: int) -> str:
    """Return a random string of `length` characters that meets each alphabet's minimum."""
    from random import SystemRandom

    source = SystemRandom()
    chosen = [
        c for characters, minimum in alphabets for c in source.choices(list(set(characters)), k=minimum)
    ]
    all_characters = list({c for characters, _ in alphabets for c in characters})
    chosen += source.choices(all_characters, k=length - len(chosen))
    source.shuffle(chosen)
    return "".join(chosen)
