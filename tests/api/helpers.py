"""The templates, requests and assertions that the API's tests share."""

import json

from tests.support.client import template

PAUSE_AT_A = {"resource_registry": {"resources": {"a": {"hooks": ["pre-create", "pre-update"]}}}}
"""An environment that pauses the resource `a` at a hook, which keeps its stack in progress."""


def fake_resource(value="x", depends_on=(), **properties):
    """Return the definition of a resource that has no real object."""
    resource = {"type": "OS::Heat::TestResource", "properties": {"value": value, **properties}}
    return resource | {"depends_on": list(depends_on)}


def echo_template(**parameters):
    """Return a template whose resource `a` and output `out` hold the parameter `value`."""
    return template(
        {"a": fake_resource({"get_param": "value"})},
        parameters={"value": {"type": "string", "default": "default"}, **parameters},
        outputs={"out": {"value": {"get_attr": ["a", "output"]}}},
    )


def tree_request(value="deep"):
    """Return the template and files of a tree with the resources `top` and `web.nodes.N.a`."""
    member = {"type": "leaf.yaml", "properties": {"value": value}}
    nodes = {"type": "OS::Heat::ResourceGroup", "properties": {"count": 2, "resource_def": member}}
    files = {"web.yaml": json.dumps(template({"nodes": nodes})), "leaf.yaml": json.dumps(echo_template())}
    return {
        "template": template({"web": {"type": "web.yaml"}, "top": fake_resource(depends_on=["web"])}),
        "files": files,
    }


def scaling_template():
    """Return a template with a scaling `group`, and a policy `up` that adds one member."""
    group = {"min_size": 1, "max_size": 9, "resource": {"type": "OS::Heat::None"}}
    policy = {
        "auto_scaling_group_id": {"get_resource": "group"},
        "adjustment_type": "change_in_capacity",
        "scaling_adjustment": 1,
    }
    return template(
        {
            "group": {"type": "OS::Heat::AutoScalingGroup", "properties": group},
            "up": {"type": "OS::Heat::ScalingPolicy", "properties": policy},
        }
    )


def deployment_template():
    """Return a template that deploys a config to a server, and waits for the output `result`."""
    config = {"group": "script", "config": "true", "outputs": [{"name": "result"}]}
    deployment = {"config": {"get_resource": "config"}, "server": {"get_resource": "server"}}
    return template(
        {
            "server": {"type": "OS::Heat::DeployedServer", "metadata": {"role": "web"}},
            "config": {"type": "OS::Heat::SoftwareConfig", "properties": config},
            "deployment": {"type": "OS::Heat::SoftwareDeployment", "properties": deployment},
        },
        outputs={"result": {"value": {"get_attr": ["deployment", "result"]}}},
    )


def create_and_wait(api, template=None, status=None, **fields):
    stack = api.create(template or echo_template(), **fields)
    api.wait(stack, status)
    return stack


def show_resource(api, stack, path):
    return api.request_json("GET", f"{stack}/resources/{path}")["resource"]


def nested_stack(api, stack, path):
    """Return the URL path of the stack that a container holds."""
    (url,) = (link["href"] for link in show_resource(api, stack, path)["links"] if link["rel"] == "nested")
    return url.removeprefix(api.url)


def assert_error(response, status, *words):
    """Check for an error body whose message has all the words, and return the body's `error`."""
    assert response.status_code == status, response.text
    body = response.json()
    assert (body["code"], set(body)) == (status, {"code", "title", "explanation", "error"})
    for word in words:
        assert word in body["error"]["message"]
    return body["error"]
