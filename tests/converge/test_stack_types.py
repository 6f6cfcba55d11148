"""`AWS::CloudFormation::Stack`, and the choice between a nested and a remote `OS::Heat::Stack`."""

import json

import pytest

from stoker_openstack.orchestration.remote_stack import RemoteStack
from tests.converge.world import attr, param, ref, template, thing

CHILD = template({"inner": thing(value=param("word"))}, {"echo": attr("inner", "value")}, ["word"])
HIDING = CHILD | {"parameters": {"word": {"type": "string", "hidden": True}}}


def cfn_stack(word):
    return {
        "child": thing("AWS::CloudFormation::Stack", TemplateURL="child.json", Parameters={"word": word}),
        "reader": thing(value=attr("child", "Outputs.echo"), uses=ref("child")),
    }


def test_a_cloudformation_stack_is_nested_and_publishes_its_outputs_and_arn(world):
    for word, status in (("one", "CREATE_COMPLETE"), ("two", "UPDATE_COMPLETE")):
        assert world.apply(cfn_stack(word), files={"child.json": CHILD}) == status
        assert world.row("reader").properties["value"] == world.row("child.inner").properties["value"] == word
    assert world.row("reader").properties["uses"].startswith("arn:openstack:heat::project:stacks/")


def test_a_hidden_parameter_of_a_cloudformation_stack_marks_its_input_and_its_output(world):
    world.apply(cfn_stack("secret"), files={"child.json": HIDING})

    assert world.row("child").marks.properties == {"Parameters": {"word": True}}
    assert world.row("reader").marks.properties == {"value": True}


def test_a_missing_template_url_fails_with_its_name(world):
    assert (world.apply(cfn_stack("one")), "child.json" in world.reason) == ("CREATE_FAILED", True)


def heat_stack(text, **context):
    return thing("OS::Heat::Stack", template=json.dumps(text), parameters={"word": "hi"}, context=context)


@pytest.mark.parametrize(
    ("region", "is_remote"), [("", False), ("RegionTwo", True), (attr("source", "value"), True)]
)
def test_a_stack_is_remote_only_if_its_context_sets_something(world, region, is_remote):
    world.install(RemoteStack.schema)
    resources = {"source": thing(value="RegionTwo"), "it": heat_stack(CHILD, region_name=region)}

    assert world.apply(resources) == "CREATE_COMPLETE"
    assert (world.row("it").resolved_type == RemoteStack.schema.name) is is_remote
    assert (world.row("it").nested_id is None) is is_remote


def test_a_remote_stack_gets_the_files_that_it_names_and_changes_with_them(world):
    world.install(RemoteStack.schema)
    outer = HIDING | {"resources": {"middle": thing("middle.yaml")}}
    middle = template({"inner": thing(value={"get_file": "boot.sh"})})

    def apply(script, unrelated):
        world.take_log()
        files = {"middle.yaml": middle, "boot.sh": script, "other.txt": unrelated}
        world.apply({"it": heat_stack(outer, region_name="RegionTwo")}, files=files)
        return [line for line in world.log if not line.startswith("read")]

    assert apply("one", "a") == ["create it"]
    assert sorted(world.row("it").properties["files"]) == ["boot.sh", "middle.yaml"]
    assert world.row("it").marks.properties == {"parameters": {"word": True}}
    assert (apply("one", "b"), apply("two", "b")) == ([], ["update it"])
