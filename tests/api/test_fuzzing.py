"""schemathesis on every route. FUZZ_EXAMPLES sets how many requests of each kind a route gets."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.api.parts import made, tree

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
            answer = case.call(base_url=stoker.root_url, headers=headers, allow_redirects=False)
            statuses.add(answer.status_code)
            assert answer.status_code < 500, answer.text
            assert answer.status_code < 400 or answer.json()["error"]["message"]

        send()

    stack = made(api, **tree())
    for operation in (result.ok() for result in schema.get_all_operations()):
        if operation.path.endswith("/stream"):  # It ends only with its stack.
            api.delete_stack(stack)
        _, _, name, id = stack.split("/")
        real = {"project": api.project, "stack_name": name, "stack_id": id, "resource_name": "top"}
        fuzz(operation, GenerationMode.POSITIVE, real)
        if operation.body or operation.query:
            fuzz(operation, GenerationMode.NEGATIVE, real)
        if api.show(stack)["stack_status"].startswith("DELETE"):
            stack = made(api, **tree())

    assert {200, 202, 204, 302, 400, 404} <= statuses
