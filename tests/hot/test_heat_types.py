"""Heat's placeholders, its default aliases, and those of its types that are not installed."""

import pytest

from stoker_hot.schema import TypeSchema
from stoker_hot.template.heat_types import PLACEHOLDER_TYPES
from tests.hot.helpers import CATALOG, hot_template, only_error, root_scope, warnings


def using(type_name, **properties):
    resources = {"it": {"type": type_name, "properties": properties}}
    return hot_template(resources=resources)


@pytest.mark.parametrize(
    ("name", "placeholder"),
    [
        ("OS::Sahara::Job", "OS::Sahara::Job"),
        ("OS::Quantum::Pool", "OS::Neutron::Pool"),
        ("OS::Ceilometer::CombinationAlarm", "OS::Aodh::CombinationAlarm"),
    ],
)
def test_a_placeholder_takes_any_property_and_attribute_with_a_warning(name, placeholder):
    template = using(name, anything=1) | {"outputs": {"o": {"value": {"get_attr": ["it", "whatever"]}}}}

    [warning] = warnings(template)
    assert f"{placeholder} is a placeholder" in warning.message
    assert root_scope(template).resources["it"].schema.name == "OS::Heat::None"


def test_no_placeholder_is_an_installed_type():
    assert not PLACEHOLDER_TYPES & CATALOG.keys()


def test_a_plug_in_or_a_mapping_takes_the_place_of_a_placeholder():
    name = "OS::Senlin::Node"
    mapped = {"resource_registry": {name: "OS::Heat::RandomString"}}

    assert warnings(using(name), catalog=CATALOG | {name: TypeSchema(name)}) == []
    assert warnings(using(name), environment=mapped) == []


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("OS::Metering::Alarm", "OS::Aodh::Alarm"),
        ("OS::Ceilometer::Alarm", "OS::Aodh::Alarm"),
        ("OS::Ceilometer::GnocchiResourcesAlarm", "OS::Aodh::GnocchiResourcesAlarm"),
    ],
)
def test_a_default_alias_resolves(alias, name):
    scope = root_scope(using(alias), catalog=CATALOG | {name: TypeSchema(name)})
    assert scope.resources["it"].schema.name == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("AWS::RDS::DBInstance", '"AWS::RDS::DBInstance" is a Heat type that Stoker lacks'),
        ("OS::Quantum::Port", 'that Stoker lacks; the environment maps "OS::Quantum::Port" to it'),
        ("OS::Neutron::Prot", 'the type "OS::Neutron::Prot" is unknown'),
    ],
)
def test_a_heat_type_that_is_not_installed_is_not_called_a_misspelling(name, message):
    catalog = {key: schema for key, schema in CATALOG.items() if key != "OS::Neutron::Port"}
    error = only_error(using(name), catalog=catalog)

    assert message in error.message
    assert ("plug-in" in str(error)) == ("lacks" in message)
