"""Sends secrets through random chains on a cluster, and searches all that is shown for any piece of them.

TEST_SECRET_CHAINS sets the number of chains.
"""

import json
import os
import re
from functools import partial

from tests.converge.secret_chains import Chain
from tests.converge.world import attr, param, ref, template, thing
from tests.support.bus import kcat
from tests.support.leaks import ReaderView, database_texts, leaks, pieces_of
from tests.support.servers import sql
from tests.support.waiting import eventually

CHAINS = int(os.environ.get("TEST_SECRET_CHAINS", "24"))
FIRST, SECOND = "Zq7Xk2Vw9@Jm4Qz8Yw:Kx5Zj3Rv\nQx6Wz1Jq", "Hy5Pf8Gb3@Wn6Kj2Tq:Vz7Hx4Ng\nJw9Yq3Zk"
HIDDEN = {"parameters": {"secret": {"type": "string", "hidden": True}}}
NOT_SEARCHED = re.compile("/resource_types/|/template_versions/|/imports/|^/signed/")
"""The routes that show no value of a stack, and those that take a signature instead of a token."""


def deploy(chain):
    """Give the chain's value to a software config and a deployment, which have routes of their own."""
    inputs = [{"name": "key", "default": chain.value}]
    config = ref(chain.add(thing("OS::Heat::SoftwareConfig", config=chain.value, inputs=inputs)))
    server = ref(chain.add(thing("OS::Heat::DeployedServer")))
    given = {"input_values": {"key": chain.value}, "signal_transport": "NO_SIGNAL"}
    chain.add(thing("OS::Heat::SoftwareDeployment", config=config, server=server, **given))


def request(seed, secret):
    """Return a request for a chain that starts at a parameter, a literal for one, or a generated string."""
    source = ("parameter", "literal", "generated")[seed % 3]
    chain = Chain.draw(seed, attr("random", "value") if source == "generated" else param("secret"))
    chain.add(thing(value=chain.value))
    if seed % 4 == 2:
        deploy(chain)
    body, files, parameters = template(chain.resources, {"value": chain.value}), chain.files, {}
    if source == "generated":
        body["resources"]["random"] = thing("OS::Heat::RandomString", salt=str(secret == FIRST))
    elif source == "parameter":
        body, parameters = body | HIDDEN, {"secret": secret}
    else:
        files = files | {"app.yaml": body | HIDDEN}
        body = template({"app": thing("app.yaml", secret=secret)}, {"value": attr("app", "value")})
    files = {name: json.dumps(child) for name, child in files.items()}
    return {"template": body, "files": files, "parameters": parameters}


def derived_pieces(api, stack):
    """Return the pieces of the generated strings and the digests that a member sees in the stack."""
    rows = api.request_json("GET", f"{stack}/resources", nested_depth=9, with_detail=True)["resources"]
    generated = [row["attributes"]["value"] or "" for row in rows if row["resource_name"] == "random"]
    digests = re.findall("[0-9a-f]{64}", json.dumps([row["attributes"] for row in rows]).lower())
    return set().union(*(pieces_of(text, 12) for text in {*generated, *digests}))


def test_nothing_that_is_shown_has_a_piece_of_a_secret(make_cluster):
    cluster = make_cluster(plugins=["tests.support.quoting:TYPES"], log_level="debug")
    api, seen, stacks = cluster.api, {}, {}
    pieces = pieces_of(FIRST, 6) | pieces_of(SECOND, 6)

    def send(method, path, body):
        response = api.request(
            method, path, json=body, params={"show_nested": True} if method == "PUT" else {}
        )
        assert response.is_success or response.status_code == 400, response.text
        seen[f"{method} {path} {body.get('stack_name', '')}"] = response.text
        return response

    def wait_for_all():
        for seed, stack in stacks.items():
            api.wait(stack, "_FAILED" if seed % 2 else "_COMPLETE")
            pieces.update(derived_pieces(api, stack))

    for seed in range(CHAINS):
        body = request(seed, FIRST) | {"stack_name": f"chain-{seed}"}
        send("POST", "/stacks/preview", body)
        if (created := send("POST", "/stacks", body)).is_success:
            stacks[seed] = f"/stacks/chain-{seed}/{created.json()['stack']['id']}"
        else:
            assert seed % 2, created.text
    wait_for_all()
    for seed, stack in stacks.items():
        if seed % 4 == 0:
            api.request_json("POST", f"{stack}/snapshots")
            api.wait(stack)
        send("PUT", f"{stack}/preview", request(seed, SECOND))
        send("PUT", f"{stack}/plan", request(seed, SECOND))
        send("PUT", stack, request(seed, SECOND)).raise_for_status()
    wait_for_all()

    with cluster.client(role="reader") as reader:
        view = ReaderView(reader)
        view.read_project(api)
        for stack in stacks.values():
            view.read_stack(stack)
            view.read_drift_check(stack, api)
    settings, query = cluster.settings, partial(sql, cluster.settings.database_url)
    eventually(lambda: not query("SELECT FROM roots WHERE published < sequence"), "events to reach Kafka")
    for topic in ("events", "inbox", "tasks.default"):
        records = kcat(settings.kafka, f"{settings.topic_prefix}.{topic}")
        assert records, topic
        seen[f"the topic {topic}"] = str(records)
    seen |= view.seen | database_texts(query) | {"the logs": cluster.logs()}

    assert not (found := leaks(seen, pieces)), "\n".join(found[:30])
    assert not [route for route in view.unrequested_routes if not NOT_SEARCHED.search(route)]
    outputs = {stack: str(api.outputs(stack)) for seed, stack in stacks.items() if seed % 2 == 0}
    assert len(leaks(outputs, pieces)) == len(outputs), "the search misses a secret that a member sees"
