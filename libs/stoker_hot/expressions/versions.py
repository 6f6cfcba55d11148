"""The versions of the template language, with the functions and keys that each allows."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Final, TypeAlias

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import INVALID_VERSION, Fault, UnknownName, comma_list, quoted
from stoker_hot.expressions.functions import lookups, strings, structures
from stoker_hot.expressions.functions.base import Function
from stoker_hot.values import JsonMap

FunctionTable: TypeAlias = Mapping[str, Function | None]
"""Functions by name. None marks a removed function: calling it is an error, while an unknown name is data."""

HOT_VERSION_KEY: Final = "heat_template_version"
AWS_VERSION_KEY: Final = "AWSTemplateFormatVersion"
HEAT_CFN_VERSION_KEY: Final = "HeatTemplateFormatVersion"


class TemplateVersion:
    """One version of HOT or of the CloudFormation syntax. `key` is the top-level key that declares it."""

    def __init__(
        self,
        key: str,
        date: str,
        *,
        alias: str | None = None,
        functions: FunctionTable,
        conditions: FunctionTable,
    ) -> None:
        self.key = key
        self.date = date
        self.alias = alias
        self.cfn = key != HOT_VERSION_KEY
        """Whether this is CloudFormation syntax."""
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
            parameter += ["tags"] if self.is_hot_since("2018-03-02") else []
        output = ["value", "description"]
        if conditions:
            sections += ["conditions"]
            output += ["condition"]
        self.sections = (key, *map(self.keyword, sections))
        self.resource_keys = {self.keyword(name): name for name in resource}
        self.parameter_keys = tuple(map(self.keyword, parameter))
        self.output_keys = tuple(map(self.keyword, output))

    def keyword(self, name: str) -> str:
        """Return a HOT keyword in this syntax's spelling: `depends_on` is `DependsOn` in CloudFormation."""
        return name.title().replace("_", "") if self.cfn else name

    def is_hot_since(self, date: str) -> bool:
        """Return whether this is a HOT version of the given date or later."""
        return not self.cfn and self.date >= date


_SHARED_WITH_CFN: Final[FunctionTable] = {
    "Ref": lookups.REF,
    "Fn::GetAZs": lookups.GET_AZS,
    "Fn::Join": strings.JOIN_ONE,
    "Fn::Split": strings.CFN_SPLIT,
    "Fn::Replace": strings.CFN_REPLACE,
    "Fn::Base64": strings.BASE64,
    "Fn::MemberListToMap": structures.MEMBER_LIST_TO_MAP,
    "Fn::ResourceFacade": lookups.CFN_FACADE,
}
_CFN_FUNCTIONS: Final[FunctionTable] = {
    **_SHARED_WITH_CFN,
    "Fn::Select": structures.SELECT,
    "Fn::FindInMap": lookups.FIND_IN_MAP,
    "Fn::GetAtt": lookups.CFN_GET_ATTR,
}
_CFN_CONDITIONS: Final[FunctionTable] = {
    "Ref": lookups.REF_PARAM,
    "Fn::FindInMap": lookups.FIND_IN_MAP,
    "Fn::Equals": structures.EQUALS,
    "Fn::Not": structures.CFN_NOT,
    "Fn::And": structures.AND,
    "Fn::Or": structures.OR,
}
_FUNCTION_CHANGES: Final[dict[str, FunctionTable]] = {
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
"""What each HOT version adds, changes or removes, relative to the version before it."""
_CONDITION_CHANGES: Final[dict[str, FunctionTable]] = {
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


def _all_versions() -> Iterator[TemplateVersion]:
    yield TemplateVersion(
        AWS_VERSION_KEY,
        "2010-09-09",
        functions={**_CFN_FUNCTIONS, "Fn::If": lookups.IF},
        conditions=_CFN_CONDITIONS,
    )
    yield TemplateVersion(HEAT_CFN_VERSION_KEY, "2012-12-12", functions=_CFN_FUNCTIONS, conditions={})
    functions: FunctionTable = {}
    conditions: FunctionTable = {}
    for date, changes in _FUNCTION_CHANGES.items():
        functions = {**functions, **changes}
        conditions = {**conditions, **_CONDITION_CHANGES.get(date, {})}
        yield TemplateVersion(
            HOT_VERSION_KEY, date, alias=_ALIASES.get(date), functions=functions, conditions=conditions
        )


VERSIONS: Final = tuple(_all_versions())
LATEST: Final = VERSIONS[-1]
VERSIONS_BY_NAME: Final = {
    f"{version.key}.{name}": version for version in VERSIONS for name in (version.date, version.alias) if name
}


def read_version(template: JsonMap) -> TemplateVersion:
    """Return the version that a template declares, or raise `Fault`."""
    keys = [key for key in (HOT_VERSION_KEY, AWS_VERSION_KEY, HEAT_CFN_VERSION_KEY) if key in template]
    version_fault = partial(Fault, kind=INVALID_VERSION, phrase=heat_phrases.version_invalid())
    if not keys:
        raise version_fault(
            "the template has no version", hint=f"Start it with {HOT_VERSION_KEY}: {LATEST.date}"
        )
    if len(keys) > 1:
        raise version_fault(f"the template has two versions: {comma_list(keys)}", (keys[1],), at_key=True)
    key, written = keys[0], template[keys[0]]
    if isinstance(written, str) and (version := VERSIONS_BY_NAME.get(f"{key}.{written}")):
        return version
    names = [name.partition(".")[2] for name, version in VERSIONS_BY_NAME.items() if version.key == key]
    message = f"{quoted(written)} is not a version of {key}; use {comma_list(names)}"
    raise version_fault(message, (key,), hint=UnknownName(str(written), names))
