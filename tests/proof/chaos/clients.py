"""Users who create, update and delete stacks all through the faults, and remember what they were told."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field

import httpx

from tests.support.client import Client, template

_POLL_SECONDS = 0.5
_ACTION_SECONDS = 0.35


class Broken(Exception):
    """Its arguments are a guarantee's name, and what happened."""

    def __str__(self):
        return ": ".join(self.args)


@dataclass
class Record:
    name: str
    path: str = ""
    born_at: float = field(default_factory=time.time)
    accepted: list = field(default_factory=list)
    """The command number of each request that was answered 2xx."""
    shape: dict = field(default_factory=dict)
    """What the last of them asked for; empty after a delete."""


def request_for(provider, name, shape):
    """A disk in a nested stack, a group that uses it, and a balancer that uses the group."""

    def thing(label, image="", **more):
        return provider.resource(label=f"{name}/{label}", image=str(image), seconds=_ACTION_SECONDS, **more)

    disk = [{"get_attr": ["storage", "id"]}]
    resources = {
        "storage": {"type": "storage.yaml"},
        "servers": {
            "type": "OS::Heat::ResourceGroup",
            "properties": {
                "count": shape["count"],
                "resource_def": thing("server", shape["server"], uses=disk),
            },
            "update_policy": {"rolling_update": {"max_batch_size": 2}},
        },
        "balancer": thing("balancer", uses={"get_attr": ["servers", "refs"]}),
        "lone": thing("lone", shape["lone"]),
    }
    storage = template(
        {"disk": thing("disk", shape["disk"])}, outputs={"id": {"value": {"get_resource": "disk"}}}
    )
    return {"template": template(resources), "files": {"storage.yaml": json.dumps(storage)}}


def check_objects(record, things):
    """`things` must be just what a fresh create of the last request would make."""
    labels = {thing["id"]: thing["label"].partition("/")[2] for thing in things}
    found = Counter(
        (labels[thing["id"]], thing["image"], thing["state"], *(labels.get(id, id) for id in thing["uses"]))
        for thing in things
    )
    wanted = Counter()
    if shape := record.shape:
        wanted["server", str(shape["server"]), "ready", "disk"] = shape["count"]
        wanted["balancer", "", "ready", *["server"] * shape["count"]] = 1
        wanted.update((label, str(shape[label]), "ready") for label in ("disk", "lone"))
    if found != wanted:
        difference = f"too many {list(found - wanted)}, too few {list(wanted - found)}"
        raise Broken("the last request wins", f"{record.name} has {difference}")


class User:
    def __init__(self, chaos, name, random, patience):
        cluster = chaos.rig.cluster
        self.records, self.counts = [], Counter()
        self._chaos, self._name, self._random, self._patience = chaos, name, random, patience
        self._apis = [
            Client(cluster.url.replace(f":{cluster.settings.port}/", f":{api.settings.port}/"), cluster.token)
            for api in cluster.of_kind("api")
        ]

    def work(self):
        try:
            while not self._chaos.stop.is_set():
                self._live_one_stack()
        finally:
            self._chaos.stop.set()
            for api in self._apis:
                api.close()

    def _live_one_stack(self):
        random, record = self._random, Record(f"{self._name}-{len(self.records)}")
        self.records.append(record)
        shape = {"count": random.randint(2, 4), "server": 0, "disk": 0, "lone": 0}
        self._create(record, shape)
        for _ in range(random.randint(1, 3)):
            self._pause(record)
            changed = {key: shape[key] + 1 for key in random.sample(["server", "disk", "lone"], 2)}
            self._update(record, shape := shape | changed | {"count": random.randint(1, 4)})
        if random.random() < 0.5:  # The others stay, because a delete would hide a twin.
            self._pause(record)
            self._delete(record)
        self._wait(record)

    def _pause(self, record):
        if self._random.random() < 0.4:
            time.sleep(self._random.random())
        else:
            self._wait(record)

    def _create(self, record, shape):
        body = {"stack_name": record.name, **request_for(self._chaos.provider, record.name, shape)}
        answer = self._ask("POST", "/stacks", body, also=409)
        found = answer if answer.is_success else self._ask("GET", f"/stacks/{record.name}")
        record.path = f"/stacks/{record.name}/{found.json()['stack']['id']}"
        self._remember(record, answer, shape)

    def _update(self, record, shape):
        body = request_for(self._chaos.provider, record.name, shape)
        self._remember(record, self._ask("PUT", record.path, body), shape)

    def _delete(self, record):
        self._remember(record, self._ask("DELETE", record.path, also=404), {})

    def _remember(self, record, answer, shape):
        record.shape = shape
        if answer.is_success:
            record.accepted.append(int(answer.headers["Stoker-Operation"]))

    def _ask(self, method, path, body=None, also=None):
        """Repeats a request that got no answer. Then `also` may say that the first had taken effect."""
        until, unsure = time.monotonic() + self._patience, False
        while time.monotonic() < until:
            try:
                answer = self._random.choice(self._apis).request(method, path, json=body, timeout=10)
            except httpx.TransportError:
                self.counts["requests that got no answer"] += 1
            else:
                if answer.is_success or (unsure and answer.status_code == also):
                    return answer
                if answer.status_code != 503 or "Retry-After" not in answer.headers:
                    raise Broken("always updatable", f"{method} {path}: {answer.status_code} {answer.text}")
                self.counts["requests that were answered 503"] += 1
            unsure = True
            time.sleep(0.2)
        raise Broken("never stuck", f"no API has answered {method} {path} for {self._patience} s")

    def _wait(self, record):
        seen, since = None, 0
        while (stack := self._ask("GET", record.path).json()["stack"])["stack_status"].endswith(
            "IN_PROGRESS"
        ):
            if stack["sequence"] != seen:
                seen, since = stack["sequence"], time.monotonic()
            if time.monotonic() > since + self._patience:
                raise Broken("never stuck", f"{record.name} has had no event for {self._patience} s")
            time.sleep(_POLL_SECONDS)
        status, reason = stack["stack_status"], stack["stack_status_reason"]
        if status.endswith("FAILED"):
            if "this action has now lost" not in reason and "this action was running alone" not in reason:
                raise Broken("never stuck", f"{record.name} is {status} through nobody's fault: {reason}")
            self.counts["operations that used up their budget of executors"] += 1
            self._update(record, record.shape) if record.shape else self._delete(record)
            self._wait(record)
