"""Fuzzes every route with schemathesis. FUZZ_EXAMPLES sets the number of requests of each kind."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.api.helpers import create_and_wait, tree_request

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))


def test_no_request_gets_a_500_or_an_error_that_heats_clients_cannot_read(make_stoker):
    stoker = make_stoker(pools=("default",))
    api = stoker.api
    schema = schemathesis.openapi.from_dict(api.get(f"{stoker.root_url}/openapi.json").json())
    statuses = set()

    def fuzz(operation, mode, real):
        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode))
        def send(case):
            # Random names would end almost every request at a 404.
            case.path_parameters = {
                key: real.get(key, it) for key, it in (case.path_parameters or {}).items()
            }
            headers = {"X-Auth-Token": api.token}
            response = case.call(base_url=stoker.root_url, headers=headers, allow_redirects=False)
            statuses.add(response.status_code)
            assert response.status_code < 500, response.text
            assert response.status_code < 400 or response.json()["error"]["message"]

        send()

    stack = create_and_wait(api, **tree_request())
    for operation in (result.ok() for result in schema.get_all_operations()):
        if operation.path.endswith("/stream"):  # A stream ends only when its stack is deleted.
            api.delete_stack(stack)
        _, _, name, id = stack.split("/")
        real = {"project": api.project, "stack_name": name, "stack_id": id, "resource_name": "top"}
        fuzz(operation, GenerationMode.POSITIVE, real)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE, real)
        if api.show(stack)["stack_status"].startswith("DELETE"):
            stack = create_and_wait(api, **tree_request())

    assert {200, 202, 204, 302, 400, 404} <= statuses
