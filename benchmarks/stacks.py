"""The templates of the benchmarks, and a stack whose operations are timed as a client sees them.

Every resource is an OS::Heat::TestResource that ends at once, so the time is the engine's.
"""

import json
import time
from typing import Any, NamedTuple

from tests.support.client import Client, template

PATIENCE_SECONDS = 3600
MEMBER_SIZE = 100


class Shape(NamedTuple):
    template: dict[str, Any]
    expected: Any
    """Its output `proof`, which shows that the work was done."""
    files: dict[str, str] | None = None


def thing(value: Any, **more: Any) -> dict[str, Any]:
    return {"type": "OS::Heat::TestResource", "properties": {"value": value, **more}}


def read(name: str, attribute: str = "output") -> dict[str, Any]:
    return {"get_attr": [name, attribute]}


def proving(resources: dict[str, Any], proof: Any, expected: Any, **sections: Any) -> Shape:
    return Shape(template(resources, outputs={"proof": {"value": proof}}, **sections), expected)


def wide(size: int, value: Any, first: Any = None, **more: Any) -> Shape:
    resources = {f"n{i}": thing(value, **more) for i in range(size)} | {"n0": thing(first or value, **more)}
    return proving(resources, [read("n0"), read(f"n{size - 1}")], [first or value, value])


def chain(size: int, value: Any) -> Shape:
    resources = {"n0": thing(value)} | {f"n{i + 1}": thing(read(f"n{i}")) for i in range(size - 1)}
    return proving(resources, read(f"n{size - 1}"), value)


def fan_out(size: int, value: str) -> Shape:
    resources = {"hub": thing(value)} | {f"n{i}": thing(read("hub")) for i in range(size)}
    return proving(resources, read(f"n{size - 1}"), value)


def fan_in(size: int, value: str) -> Shape:
    resources = {f"n{i}": thing(value) for i in range(size)}
    hub = thing({"list_join": ["", [read(name) for name in resources]]})
    return proving(resources | {"hub": hub}, read("hub"), value * size)


def rolling(size: int, value: str) -> Shape:
    policy = {"rolling_update": {"max_batch_size": 100}}
    group = _group(size, thing(value)) | {"update_policy": policy}
    return proving({"group": group}, read("group"), [value] * size)


def nested(count: int, value: str, member: Shape | None = None) -> Shape:
    """A group of nested stacks; each is a chain of five unless `member` says otherwise."""
    member = member or chain(5, {"get_param": "value"})
    text = json.dumps(member.template | {"parameters": {"value": {"type": "string"}}})
    group = _group(count, {"type": "member.yaml", "properties": {"value": value}})
    each = [value, value] if isinstance(member.expected, list) else value
    return proving({"group": group}, read("group", "proof"), [each] * count)._replace(
        files={"member.yaml": text}
    )


def tree(size: int, value: str) -> Shape:
    """`size` resources, in nested stacks of a hundred."""
    return nested(max(size // MEMBER_SIZE, 1), value, wide(MEMBER_SIZE, {"get_param": "value"}))


def _group(count: int, member: dict[str, Any]) -> dict[str, Any]:
    return {"type": "OS::Heat::ResourceGroup", "properties": {"count": count, "resource_def": member}}


class Timed:
    """Each time runs from the request to the first poll that shows the operation complete."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.path = ""
        self._began = 0.0
        client.timeout = PATIENCE_SECONDS

    @property
    def id(self) -> str:
        return self.path.rpartition("/")[2]

    def send(self, shape: Shape) -> None:
        self._began = time.perf_counter()
        if self.path:
            self.client.update(self.path, shape.template, files=shape.files or {})
        else:
            self.path = self.client.create(shape.template, files=shape.files or {})

    def apply(self, shape: Shape) -> float:
        self.send(shape)
        return self.finish(shape)

    def delete(self) -> float:
        self._began = time.perf_counter()
        self.client.delete_stack(self.path)
        return self.finish()

    def running(self) -> bool:
        stack = self.client.request_json("GET", self.path, resolve_outputs=False)["stack"]
        if stack["stack_status"].endswith("FAILED"):
            raise RuntimeError(f"{stack['stack_status']}: {stack['stack_status_reason']}")
        return bool(stack["stack_status"].endswith("IN_PROGRESS"))

    def finish(self, shape: Shape | None = None) -> float:
        """Polls are 3% of the elapsed time apart, which bounds both the error and their own load."""
        while self.running():
            if (elapsed := time.perf_counter() - self._began) > PATIENCE_SECONDS:
                raise TimeoutError(f"{self.path} did not end")
            time.sleep(max(elapsed * 0.03, 0.005))
        seconds = time.perf_counter() - self._began
        if shape is not None and (found := self.proof()) != shape.expected:
            raise RuntimeError(f"the output is {found!r:.200}, and should be {shape.expected!r:.200}")
        return seconds

    def proof(self) -> Any:
        return self.client.request_json("GET", f"{self.path}/outputs/proof")["output"]["output_value"]


def warm_up(client: Client) -> None:
    """The first requests pay for imports, connections and prepared statements."""
    stack = Timed(client)
    stack.apply(nested(2, "a"))
    stack.apply(nested(2, "b"))
    stack.delete()
