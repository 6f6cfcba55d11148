"""Hidden values do not leak. Each test uses one in many ways, and then searches for it."""

import json
import subprocess

from stoker_cli.local.postgres import find_or_download_binaries
from tests.api.helpers import assert_error, create_and_wait, fake_resource, nested_stack
from tests.support.bus import kcat
from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually

SECRET = "planted-s3cret"
PASSWORD = {"get_param": "password"}
HIDDEN = {"type": "string", "hidden": True, "constraints": [{"length": {"max": 30}}]}


def request_with_password(password, **more):
    """Return a request whose environment file has the password, which a nested stack gets as not hidden."""
    child = template({"a": fake_resource(PASSWORD)}, parameters={"password": {"type": "string"}})
    resources = {
        "db": fake_resource({"list_join": [":", ["postgres", PASSWORD]]}) | {"metadata": {"key": PASSWORD}},
        "child": {"type": "child.yaml", "properties": {"password": PASSWORD}},
        "handle": {"type": "OS::Heat::WaitConditionHandle"},
        **more,
    }
    return {
        "template": template(resources, parameters={"password": HIDDEN}),
        "files": {"child.yaml": json.dumps(child), "env.yaml": f"parameters:\n  password: {password}\n"},
        "environment_files": ["env.yaml"],
    }


def as_number(value):
    return {"type": "OS::Heat::RandomString", "properties": {"length": value}}


def test_a_hidden_value_is_in_no_log_topic_event_preview_error_or_dump(make_cluster):
    cluster = make_cluster(log_level="debug")
    api, seen = cluster.api, {}
    first, second = request_with_password(SECRET), request_with_password(f"{SECRET}-2")
    seen["create preview"] = api.request_json("POST", "/stacks/preview", first | {"stack_name": "secretive"})
    stack = create_and_wait(api, **first)
    assert SECRET in api.get(f"{stack}/export").text, "the value was never stored"
    seen["update preview"] = api.request_json("PUT", f"{stack}/preview", second, show_nested=True)
    seen["long value"] = assert_error(api.put(stack, json=request_with_password(SECRET * 3)), 400, "password")
    seen["wrong type"] = assert_error(
        api.put(stack, json=request_with_password(SECRET, n=as_number(PASSWORD))), 400, "length"
    )
    api.request_json("POST", f"{stack}/resources/handle/signal", {"data": SECRET})
    api.request_json("POST", f"{stack}/snapshots")
    api.wait(stack)
    api.request_json(
        "PUT", stack, request_with_password(f"{SECRET}-2", n=as_number({"get_attr": ["db", "output"]}))
    )
    assert "length" in api.wait(stack, "UPDATE_FAILED")["stack_status_reason"]

    with cluster.client(role="reader") as reader:
        parts = (
            "events?nested_depth=9 resources?nested_depth=9&with_detail=true resources/db/metadata template"
        )
        parts += " environment files revisions/1 revisions/2 revisions/2/diff snapshots graph timeline why"
        seen |= {part: reader.get(f"{stack}/{part}").raise_for_status().text for part in parts.split()}
        child = nested_stack(api, stack, "child")
        seen["stacks"] = [
            reader.show(stack),
            reader.show(child),
            reader.request_json("GET", f"{child}/environment"),
        ]
    url, settings = cluster.settings.database_url, cluster.settings
    eventually(lambda: not sql(url, "SELECT FROM roots WHERE published < sequence"), "events to reach Kafka")
    for topic in ("events", "inbox", "tasks.default"):
        seen[topic] = kcat(settings.kafka, f"{settings.topic_prefix}.{topic}")
    seen["logs"] = cluster.logs()
    seen["dump"] = subprocess.check_output([find_or_download_binaries() / "pg_dump", url], text=True)

    for place, found in seen.items():
        assert found, f"there was nothing to search in: {place}"
        for form in (SECRET, SECRET.encode().hex(), cluster.token):
            assert form not in str(found), place


def test_a_reader_sees_no_hidden_value_that_is_escaped_overridden_or_a_default(api, reader):
    folded = 'parameters:\n  password: "planted\\x2dhidden"\n'
    files = {"early.yaml": "parameters: {password: planted-overridden}", "late.yaml": folded}
    definition = template(parameters={"password": HIDDEN | {"default": "planted-default"}})
    stack = create_and_wait(api, definition, files=files, environment_files=list(files))

    for part in ("template", "files", "environment"):
        assert "planted" not in reader.get(f"{stack}/{part}").text
    assert (api.request_json("GET", f"{stack}/files"), api.request_json("GET", f"{stack}/template")) == (
        files,
        definition,
    )


def test_validate_echoes_a_hidden_value_that_the_caller_sent_but_not_the_operators(make_stoker, tmp_path):
    (tmp_path / "global.yaml").write_text("parameter_defaults: {site_key: planted-by-operator}")
    api = make_stoker(global_environment=[str(tmp_path / "global.yaml")]).api
    child = template(parameters={"key": {"type": "string"}})
    definition = template(
        {"child": {"type": "child.yaml", "properties": {"key": {"get_param": "site_key"}}}},
        parameters={"password": HIDDEN, "site_key": HIDDEN},
    )
    body = {
        "template": definition,
        "parameters": {"password": SECRET},
        "files": {"child.yaml": json.dumps(child)},
    }

    response = api.request_json("POST", "/validate", body, show_nested=True)

    assert response["Parameters"]["password"]["Value"] == SECRET
    assert "by-operator" not in str(response)


def test_a_generated_value_is_clear_for_a_member_and_masked_for_a_reader(api, reader):
    url = {"make_url": {"host": "db", "username": "app", "password": {"get_resource": "word"}}}
    resources = {"word": {"type": "OS::Heat::RandomString"}, "db": fake_resource(url)}
    outputs = {"both": {"value": {"url": {"get_attr": ["db", "output"]}, "port": 5432}}}
    stack = create_and_wait(api, template(resources, outputs=outputs))
    word = api.request_json("GET", f"{stack}/resources/word")["resource"]["attributes"]["value"]

    assert api.outputs(stack) == {"both": {"url": f"//app:{word}@db", "port": 5432}}
    assert reader.outputs(stack) == {"both": {"url": "******", "port": 5432}}
    for part in ("outputs/both", "resources?with_detail=true", "events", "graph"):
        assert word not in reader.get(f"{stack}/{part}").raise_for_status().text


def test_a_literal_for_a_nested_hidden_parameter_is_masked_in_the_parent(api, reader):
    member = {"type": "child.yaml", "properties": {"password": SECRET}}
    group = {"type": "OS::Heat::ResourceGroup", "properties": {"resource_def": member}}
    files = {"child.yaml": json.dumps(template(parameters={"password": HIDDEN}))}
    stack = create_and_wait(api, template({"child": member, "group": group}), files=files)

    for part in ("template", "revisions/1", "revisions/1/diff", "resources?with_detail=true&nested_depth=2"):
        assert SECRET not in reader.get(f"{stack}/{part}").raise_for_status().text
    assert SECRET not in reader.get(f"{nested_stack(api, stack, 'group')}/template").raise_for_status().text


def test_a_diff_says_that_a_hidden_value_has_changed(api, reader):
    stack = create_and_wait(api, **request_with_password(SECRET))
    api.request_json("PUT", stack, request_with_password("planted-other"))
    api.wait(stack)

    parts = reader.request_json("GET", f"{stack}/revisions/2/diff")["parts"]

    assert [part["name"] for part in parts] == ["environment", "file env.yaml"]
    assert all("a hidden value has changed" in str(part) and "planted" not in str(part) for part in parts)


def test_a_reader_sees_no_hidden_value_that_yaml_reads_as_a_number(api, reader):
    typed = {"octal": "0712345", "hex": "0xDEADBEEF", "grouped": "12_34_56", "sixty": "12:34:56"}
    parameters = dict.fromkeys([*typed, "over", "twice"], HIDDEN) | {"map": {"type": "json", "hidden": True}}
    version = "heat_template_version: 2021-04-16\n"
    files = {f"{name}.env": f"parameters: {{{name}: {text}}}" for name, text in typed.items()} | {
        "early.env": "parameters: {over: 98765432}",
        "late.env": "parameters: {over: winner-value, map: {pin: 55443322}}",
        "twice.env": "parameters:\n  twice: 0611611\n  twice: second-value",
        "default.yaml": version + "parameters:\n  q: {type: string, hidden: true, default: 0654321}\n"
        "  j: {type: json, hidden: true}",
        "passes.yaml": version
        + "resources: {n: {type: default.yaml, properties: {q: 0x7E57AB, j: [77665544]}}}",
    }
    definition = template({"n": {"type": "passes.yaml"}}, parameters=parameters)
    environments = [key for key in files if key.endswith(".env")]
    stack = create_and_wait(api, definition, files=files, environment_files=environments)

    others = ["98765432", "77665544", "55443322", "0611611", "0654321", "0x7E57AB", "234725", str(0o654321)]
    for part in ("files", "revisions/1", "revisions/1/diff"):
        shown = reader.get(f"{stack}/{part}").raise_for_status().text
        assert [text for text in (*typed.values(), *others) if text in shown] == []
