"""A small client of the API, for tests."""

import httpx

from tests.support.servers import unique_name
from tests.support.waiting import WAIT_TIMEOUT_SECONDS, eventually


def template(resources=None, **sections):
    """Return a HOT template with these resources and other top-level sections."""
    return {"heat_template_version": "2021-04-16", "resources": resources or {}, **sections}


class Client(httpx.Client):
    """An HTTP client whose paths are relative to `/v1/PROJECT`.

    A `stack` argument is the path that `create` returns: `/stacks/NAME/ID`.
    """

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

    def request_json(self, method, path, body=None, **params):
        """Send a request that must succeed, and return the response's JSON."""
        response = self.request(method, path, json=body, params=params)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def create(self, template, name=None, **fields):
        """Request a new stack, and return its path without waiting."""
        name = name or unique_name()
        created = self.request_json("POST", "/stacks", {"stack_name": name, "template": template, **fields})
        return f"/stacks/{name}/{created['stack']['id']}"

    def update(self, stack, template, **fields):
        self.request_json("PUT", stack, {"template": template, **fields})

    def delete_stack(self, stack):
        self.request_json("DELETE", stack)

    def run_action(self, stack, action, argument=None):
        """Post one action, such as `check` or `suspend`, to the stack's `actions` route."""
        self.request_json("POST", f"{stack}/actions", {action: argument})

    def show(self, stack):
        return self.request_json("GET", stack)["stack"]

    def outputs(self, stack):
        """Return the stack's output values, by name."""
        return {output["output_key"]: output["output_value"] for output in self.show(stack)["outputs"]}

    def resources(self, stack, **params):
        """Return the stack's resources, by name."""
        return {
            row["resource_name"]: row
            for row in self.request_json("GET", f"{stack}/resources", **params)["resources"]
        }

    def events(self, stack, **params):
        """Return the stack's events, oldest first."""
        return self.request_json("GET", f"{stack}/events", sort_dir="asc", **params)["events"]

    def event_statuses(self, stack, name):
        """Return the statuses of one resource's events, oldest first."""
        return [event["resource_status"] for event in self.events(stack) if event["resource_name"] == name]

    def wait(self, stack, status=None, timeout=WAIT_TIMEOUT_SECONDS):
        """Wait for the operation to end, and return the stack's details.

        The final status must end with `status` or, by default, with `_COMPLETE`.
        """

        def ended():
            shown = self.show(stack)
            return None if shown["stack_status"].endswith("IN_PROGRESS") else shown

        shown = eventually(
            ended, lambda: f"{stack} to end; its last events: {self.events(stack)[-5:]}", timeout
        )
        found = shown["stack_status"]
        assert found.endswith(status or "_COMPLETE"), f"{found}: {shown['stack_status_reason']}"
        return shown

    def wait_resource(self, stack, name, status, timeout=WAIT_TIMEOUT_SECONDS):
        """Wait until a resource has this status, and return the resource."""

        def reached():
            row = self.resources(stack).get(name)
            return row if row and row["resource_status"] == status else None

        return eventually(
            reached, lambda: f"{name} to be {status}: {self.event_statuses(stack, name)}", timeout
        )
