"""A small client of the API, for tests."""

import httpx

from tests.support.servers import unique_name
from tests.support.waiting import PATIENCE_SECONDS, eventually


def template(resources=None, **sections):
    return {"heat_template_version": "2021-04-16", "resources": resources or {}, **sections}


class Client(httpx.Client):
    """Paths are relative to `/v1/PROJECT`. A `stack` is what `create` returns: `/stacks/NAME/ID`."""

    def __init__(self, url, token):
        super().__init__(
            base_url=url,
            headers={"X-Auth-Token": token},
            follow_redirects=True,
            timeout=60,
            trust_env=False,
            verify=False,
        )
        self.url = url
        self.project = url.rpartition("/")[2]
        self.token = token

    def ask(self, method, path, body=None, **params):
        """The JSON answer of a request that must succeed."""
        answer = self.request(method, path, json=body, params=params)
        assert answer.is_success, f"{method} {path}: {answer.status_code} {answer.text}"
        return answer.json() if answer.content else None

    def create(self, template, name=None, **fields):
        name = name or unique_name()
        created = self.ask("POST", "/stacks", {"stack_name": name, "template": template, **fields})
        return f"/stacks/{name}/{created['stack']['id']}"

    def update(self, stack, template, **fields):
        self.ask("PUT", stack, {"template": template, **fields})

    def remove(self, stack):
        self.ask("DELETE", stack)

    def act(self, stack, action, argument=None):
        self.ask("POST", f"{stack}/actions", {action: argument})

    def show(self, stack):
        return self.ask("GET", stack)["stack"]

    def outputs(self, stack):
        return {output["output_key"]: output["output_value"] for output in self.show(stack)["outputs"]}

    def resources(self, stack, **params):
        """By name."""
        return {
            row["resource_name"]: row for row in self.ask("GET", f"{stack}/resources", **params)["resources"]
        }

    def events(self, stack, **params):
        return self.ask("GET", f"{stack}/events", sort_dir="asc", **params)["events"]

    def history(self, stack, name):
        """The statuses of one resource's events, oldest first."""
        return [event["resource_status"] for event in self.events(stack) if event["resource_name"] == name]

    def wait(self, stack, status=None, timeout=PATIENCE_SECONDS):
        """Waits for the operation to end, and returns the stack. It must end as `status`, or COMPLETE."""

        def ended():
            shown = self.show(stack)
            return None if shown["stack_status"].endswith("IN_PROGRESS") else shown

        shown = eventually(
            ended, lambda: f"{stack} to end; its last events: {self.events(stack)[-5:]}", timeout
        )
        found = shown["stack_status"]
        assert found.endswith(status or "_COMPLETE"), f"{found}: {shown['stack_status_reason']}"
        return shown

    def wait_resource(self, stack, name, status, timeout=PATIENCE_SECONDS):
        def reached():
            row = self.resources(stack).get(name)
            return row if row and row["resource_status"] == status else None

        return eventually(reached, lambda: f"{name} to be {status}: {self.history(stack, name)}", timeout)
