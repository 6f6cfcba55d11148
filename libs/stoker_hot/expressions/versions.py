"""The versions of the template language, and what each has."""

from collections.abc import Iterator, Mapping
from typing import Final, TypeAlias

from stoker_hot.diagnostics.errors import Fault, Miss, listing, show
from stoker_hot.expressions.functions import lookups, strings, structures
from stoker_hot.expressions.functions.base import Function
from stoker_hot.values import JsonMap

Table: TypeAlias = Mapping[str, Function | None]
"""None marks a function that was dropped: using it is an error, where an unknown one is plain data."""

HOT: Final = "heat_template_version"
AWS: Final = "AWSTemplateFormatVersion"
HEAT_CFN: Final = "HeatTemplateFormatVersion"


class Version:
    def __init__(self, key: str, date: str, alias: str | None, functions: Table, conditions: Table) -> None:
        self.key = key
        self.date = date
        self.alias = alias
        self.cfn = key != HOT
        self.functions = functions
        self.condition_functions = conditions
        sections = ["description", "parameters", "resources", "outputs"]
        resource = ["type", "properties", "metadata", "depends_on", "deletion_policy", "update_policy"]
        resource += ["description", "condition"] if conditions else ["description"]
        parameter = ["type", "default", "description", "label"]
        if self.cfn:
            sections += ["mappings"]
            parameter += ["no_echo", "allowed_values", "allowed_pattern", "constraint_description"]
            parameter += ["min_length", "max_length", "min_value", "max_value"]
        else:
            sections += ["parameter_groups"]
            resource += ["external_id"] if conditions else []
            parameter += ["constraints", "hidden", "immutable", "schema"]
            parameter += ["tags"] if self.since("2018-03-02") else []
        self.sections = (key, *map(self.word, sections + ["conditions"] * bool(conditions)))
        self.resource_keys = {self.word(name): name for name in resource}
        self.parameter_keys = tuple(map(self.word, parameter))
        self.output_keys = tuple(map(self.word, ["value", "description"] + ["condition"] * bool(conditions)))

    def word(self, name: str) -> str:
        """A keyword of HOT, as this syntax spells it."""
        return name.title().replace("_", "") if self.cfn else name

    def since(self, date: str) -> bool:
        return not self.cfn and self.date >= date


_SHARED_WITH_CFN: Final[Table] = {
    "Ref": lookups.REF,
    "Fn::GetAZs": lookups.GET_AZS,
    "Fn::Join": strings.JOIN_ONE,
    "Fn::Split": strings.CFN_SPLIT,
    "Fn::Replace": strings.CFN_REPLACE,
    "Fn::Base64": strings.BASE64,
    "Fn::MemberListToMap": structures.MEMBER_LIST_TO_MAP,
    "Fn::ResourceFacade": lookups.CFN_FACADE,
}
_CFN: Final[Table] = {
    **_SHARED_WITH_CFN,
    "Fn::Select": structures.SELECT,
    "Fn::FindInMap": lookups.FIND_IN_MAP,
    "Fn::GetAtt": lookups.CFN_GET_ATTR,
}
_CFN_CONDITIONS: Final[Table] = {
    "Ref": lookups.REF_PARAM,
    "Fn::FindInMap": lookups.FIND_IN_MAP,
    "Fn::Equals": structures.EQUALS,
    "Fn::Not": structures.CFN_NOT,
    "Fn::And": structures.AND,
    "Fn::Or": structures.OR,
}
_CHANGES: Final[dict[str, Table]] = {
    "2013-05-23": {
        "get_param": lookups.GET_PARAM,
        "get_resource": lookups.GET_RESOURCE,
        "get_attr": lookups.GET_ATTR_THEN_SELECT,
        "get_file": lookups.GET_FILE,
        "resource_facade": lookups.FACADE,
        "list_join": strings.JOIN_ONE,
        "str_replace": strings.STR_REPLACE_SCALARS,
        "Fn::Select": structures.SELECT,
        **_SHARED_WITH_CFN,
    },
    "2014-10-16": {"get_attr": lookups.GET_ATTR_ONE, **dict.fromkeys(_SHARED_WITH_CFN)},
    "2015-04-30": {"repeat": structures.REPEAT_LISTS, "digest": strings.DIGEST},
    "2015-10-15": {
        "get_attr": lookups.GET_ATTR,
        "list_join": strings.JOIN,
        "str_replace": strings.STR_REPLACE,
        "str_split": strings.STR_SPLIT,
        "Fn::Select": None,
    },
    "2016-04-08": {"map_merge": structures.MAP_MERGE},
    "2016-10-14": {
        "repeat": structures.REPEAT_MAPS,
        "yaql": lookups.YAQL,
        "map_replace": structures.MAP_REPLACE,
        "if": lookups.IF,
    },
    "2017-02-24": {"filter": structures.FILTER, "str_replace_strict": strings.STR_REPLACE_STRICT},
    "2017-09-01": {
        "repeat": structures.REPEAT,
        "make_url": strings.MAKE_URL,
        "list_concat": structures.LIST_CONCAT,
        "list_concat_unique": structures.LIST_CONCAT_UNIQUE,
        "contains": structures.CONTAINS,
        "str_replace_vstrict": strings.STR_REPLACE_VSTRICT,
    },
    "2018-03-02": {},
    "2018-08-31": {},
    "2021-04-16": {"if": lookups.IF_OPTIONAL},
}
_CONDITION_CHANGES: Final[dict[str, Table]] = {
    "2016-10-14": {
        "get_param": lookups.GET_PARAM,
        "equals": structures.EQUALS,
        "not": structures.NOT,
        "and": structures.AND,
        "or": structures.OR,
    },
    "2017-09-01": {"yaql": lookups.YAQL, "contains": structures.CONTAINS},
}
_ALIASES: Final = {
    "2016-10-14": "newton",
    "2017-02-24": "ocata",
    "2017-09-01": "pike",
    "2018-03-02": "queens",
    "2018-08-31": "rocky",
    "2021-04-16": "wallaby",
}


def _all_versions() -> Iterator[Version]:
    yield Version(AWS, "2010-09-09", None, {**_CFN, "Fn::If": lookups.IF}, _CFN_CONDITIONS)
    yield Version(HEAT_CFN, "2012-12-12", None, _CFN, {})
    functions: Table = {}
    conditions: Table = {}
    for date, changes in _CHANGES.items():
        functions = {**functions, **changes}
        conditions = {**conditions, **_CONDITION_CHANGES.get(date, {})}
        yield Version(HOT, date, _ALIASES.get(date), functions, conditions)


VERSIONS: Final = tuple(_all_versions())
LATEST: Final = VERSIONS[-1]
BY_NAME: Final = {f"{it.key}.{name}": it for it in VERSIONS for name in (it.date, it.alias) if name}


def version_of(template: JsonMap) -> Version:
    keys = [key for key in (HOT, AWS, HEAT_CFN) if key in template]
    kind = "InvalidTemplateVersion"
    if not keys:
        raise Fault("the template has no version", hint=f"Start it with {HOT}: {LATEST.date}", kind=kind)
    if len(keys) > 1:
        raise Fault(f"the template has two versions: {listing(keys)}", (keys[1],), at_key=True, kind=kind)
    key, written = keys[0], template[keys[0]]
    if isinstance(written, str) and (version := BY_NAME.get(f"{key}.{written}")):
        return version
    names = [name.partition(".")[2] for name, version in BY_NAME.items() if version.key == key]
    message = f"{show(written)} is not a version of {key}; use {listing(names)}"
    raise Fault(message, (key,), hint=Miss(str(written), names), kind=kind)
