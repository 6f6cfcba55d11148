"""CloudFormation's wait conditions and access keys, with the tools that real guests run."""

import json
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from keystoneclient.contrib.ec2.utils import Ec2Signer

from tests.e2e.helpers import BIN

needs_boto = pytest.mark.skipif(sys.version_info >= (3, 12), reason="heat-cfntools' boto needs Python 3.11")


def cfn_template(resources, **outputs):
    outputs = {key: {"Value": value} for key, value in outputs.items()}
    return {"AWSTemplateFormatVersion": "2010-09-09", "Resources": resources, "Outputs": outputs}


def cfn_signal(url, *words):
    """Run `cfn-signal`, with no log in /var/log. `--id` keeps it from asking a cloud's metadata address."""
    run = f"import logging, runpy; logging.basicConfig(); runpy.run_path({str(BIN / 'cfn-signal')!r})"
    subprocess.run([sys.executable, "-c", run, "--id=one", *words, url], check=True, capture_output=True)


@needs_boto
@pytest.mark.parametrize(("exit_code", "status"), [("0", "CREATE_COMPLETE"), ("1", "CREATE_FAILED")])
def test_cfn_signal_ends_a_wait_condition(stoker, exit_code, status):
    api, properties = stoker.api, {"Handle": {"Ref": "handle"}, "Timeout": "600"}
    resources = {
        "handle": {"Type": "AWS::CloudFormation::WaitConditionHandle"},
        "url": {"Type": "OS::Heat::Value", "Properties": {"value": {"Ref": "handle"}}},
        "booted": {"Type": "AWS::CloudFormation::WaitCondition", "Properties": properties},
    }
    stack = api.create(cfn_template(resources, data={"Fn::GetAtt": ["booted", "Data"]}))
    api.wait_resource(stack, "url", "CREATE_COMPLETE")
    url = api.request_json("GET", f"{stack}/resources/url")["resource"]["attributes"]["value"]

    cfn_signal(url, f"--exit-code={exit_code}", "--data=up", "--reason=no disk")

    reason = api.wait(stack, status)["stack_status_reason"]
    assert api.outputs(stack) == {"data": '{"one": "up"}'} if exit_code == "0" else "no disk" in reason


def with_key(word="one", status="Active"):
    resources = {
        "web": {"Type": "OS::Heat::None", "Metadata": {"word": word}},
        "db": {"Type": "OS::Heat::None", "Metadata": {"word": "private"}},
        "policy": {"Type": "OS::Heat::AccessPolicy", "Properties": {"AllowedResources": ["web"]}},
        "user": {"Type": "AWS::IAM::User", "Properties": {"Policies": ["policy"]}},
        "key": {"Type": "AWS::IAM::AccessKey", "Properties": {"UserName": {"Ref": "user"}, "Status": status}},
    }
    secret = {"Fn::GetAtt": ["key", "SecretAccessKey"]}
    return cfn_template(resources, id={"Ref": "key"}, secret=secret, stack={"Ref": "AWS::StackId"})


@needs_boto
def test_the_library_of_cfn_init_reads_the_current_metadata(stoker, monkeypatch):
    monkeypatch.setenv("BOTO_CONFIG", "/dev/null")
    from boto.cloudformation import CloudFormationConnection
    from boto.regioninfo import RegionInfo

    api, url = stoker.api, urlsplit(stoker.root_url)
    api.wait(stack := api.create(with_key()))
    key = api.outputs(stack)
    region = RegionInfo(None, "stoker", url.hostname)
    client = CloudFormationConnection(
        key["id"], key["secret"], is_secure=False, port=url.port, path="/v1", region=region
    )
    api.update(stack, with_key("two"))
    api.wait(stack)

    result = client.describe_stack_resource(key["stack"], "web")["DescribeStackResourceResponse"]
    assert result["DescribeStackResourceResult"]["StackResourceDetail"]["Metadata"] == {"word": "two"}


def test_a_key_reads_only_what_its_policy_allows_in_its_own_stack(stoker):
    api = stoker.api
    stack, other = api.create(with_key()), api.create(with_key())
    for each in (stack, other):
        api.wait(each)
    key = api.outputs(stack)

    def describe(name="web", secret=key["secret"], stack_name=key["stack"], action="DescribeStackResource"):
        query = {"Action": action, "StackName": stack_name, "LogicalResourceId": name}
        query |= {"AWSAccessKeyId": key["id"], "SignatureVersion": "2"}
        signed = {"params": query, "verb": "GET", "host": urlsplit(stoker.root_url).netloc, "path": "/v1/"}
        query["Signature"] = Ec2Signer(secret).generate(signed)
        return httpx.get(f"{stoker.root_url}/v1/", params=query, trust_env=False)

    assert f"<Metadata>{json.dumps({'word': 'one'})}</Metadata>" in describe().text
    refused = [describe("db"), describe(secret="wrong"), describe(stack_name=api.outputs(other)["stack"])]
    assert [each.status_code for each in refused] == [403] * 3
    assert describe(action="DeleteStack").status_code == 400

    api.update(stack, with_key(status="Inactive"))
    api.wait(stack)
    assert describe().status_code == 403


def test_a_servers_document_holds_the_settings_that_fetch_it(stoker):
    own = {"os-collect-config": {"polling_interval": 5}}
    api, server = stoker.api, {"Type": "OS::Heat::DeployedServer", "Metadata": own}
    api.wait(stack := api.create(cfn_template({"it": server}, url={"Fn::GetAtt": ["it", "metadata_url"]})))
    url = api.outputs(stack)["url"]

    assert httpx.get(url, trust_env=False).json()["os-collect-config"] == {
        "polling_interval": 5,
        "collectors": ["request"],
        "request": {"metadata_url": url},
    }
