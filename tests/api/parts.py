"""Pieces of templates and assertions that the API's tests share."""

import json

from tests.support.client import template

HOLD = {"resource_registry": {"resources": {"a": {"hooks": ["pre-create", "pre-update"]}}}}
"""Keeps the resource `a`, and so its stack, in progress until the hook is cleared."""


def item(value="x", depends_on=(), **properties):
    resource = {"type": "OS::Heat::TestResource", "properties": {"value": value, **properties}}
    return resource | {"depends_on": list(depends_on)}


def echo(**parameters):
    """Its resource `a` and output `out` hold the parameter `value`."""
    return template(
        {"a": item({"get_param": "value"})},
        parameters={"value": {"type": "string", "default": "default"}, **parameters},
        outputs={"out": {"value": {"get_attr": ["a", "output"]}}},
    )


def tree(value="deep"):
    """The fields of a request whose leaves are `web.nodes.N.a`."""
    member = {"type": "leaf.yaml", "properties": {"value": value}}
    nodes = {"type": "OS::Heat::ResourceGroup", "properties": {"count": 2, "resource_def": member}}
    files = {"web.yaml": json.dumps(template({"nodes": nodes})), "leaf.yaml": json.dumps(echo())}
    return {
        "template": template({"web": {"type": "web.yaml"}, "top": item(depends_on=["web"])}),
        "files": files,
    }


def made(api, template=None, status=None, **fields):
    stack = api.create(template or echo(), **fields)
    api.wait(stack, status)
    return stack


def resource(api, stack, path):
    return api.request_json("GET", f"{stack}/resources/{path}")["resource"]


def nested(api, stack, path):
    (url,) = (link["href"] for link in resource(api, stack, path)["links"] if link["rel"] == "nested")
    return url.removeprefix(api.url)


def refused(answer, status, *words):
    """Checks for Heat's error body, and gives its `error`."""
    assert answer.status_code == status, answer.text
    body = answer.json()
    assert (body["code"], set(body)) == (status, {"code", "title", "explanation", "error"})
    for word in words:
        assert word in body["error"]["message"]
    return body["error"]
