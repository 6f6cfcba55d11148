"""The kinds of fault. Each waits until its victim has work in flight, strikes, then mends what it broke."""

import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import psutil

from stoker_cli.local.files import wait_until
from stoker_cli.local.processes import START_SECONDS, is_running
from stoker_cli.service_runner import SERVICES
from tests.proof.chaos.clients import Broken
from tests.proof.chaos.proxy import Trap
from tests.support.provider import ALWAYS

_WAIT_FOR_WORK_SECONDS = 3
_COMMITS = {
    "api": [b"INSERT INTO commands"],
    "planner": [b"WITH fence AS"],
    "executor": [b"INSERT INTO outcomes", b"SET lease = $1, channel", b"SET checkpoint = g.checkpoint"],
}


def _start(*services):
    """Unlike their own `start`, it does not wait for Kafka, which another fault may have taken away."""

    def is_up(service):
        with (
            suppress(OSError, ValueError, HTTPException),
            closing(HTTPConnection(service.monitor_address, timeout=10)) as link,
        ):
            link.request("GET", "/readyz")
            return json.load(link.getresponse())["checks"].get("running")
        return not service.alive

    for service in services:
        service.launch()
    wait_until(lambda: all(map(is_up, services)), START_SECONDS)


def kill(chaos, *services):
    for service in services:
        service.kill()
    _start(*services)


def crash_kafka(chaos, kafka):
    kafka.kill()
    kafka.start()


def freeze(chaos, service):
    service.send_signal(signal.SIGSTOP)
    time.sleep(chaos.lease_seconds + chaos.random.uniform(1, 3))
    service.send_signal(signal.SIGCONT)
    time.sleep(1)


def cut(chaos, process):
    chaos.rig.proxies[process.name].cut()
    time.sleep(0.5)


def stall(chaos, process):
    """Half the stalls deliver what they held, late. The others end in a cut."""
    proxy = chaos.rig.proxies[process.name]
    proxy.stall()
    time.sleep(chaos.lease_seconds * chaos.random.uniform(0.5, 2))
    if chaos.random.random() < 0.5:
        proxy.cut()
    proxy.resume()


def _spring(chaos, service, trap):
    proxy = chaos.rig.proxies[service.name]
    proxy.trap = trap
    trap.sprung.wait(2 * _WAIT_FOR_WORK_SECONDS)
    proxy.trap = None
    if not trap.sprung.wait(0.2):
        return False
    if trap.strike:
        kill(chaos, service)
    return True


def lose_answer(chaos, service):
    return _spring(chaos, service, Trap(chaos.random.choice(_COMMITS[service.kind]), committed=True))


def deliver_late(chaos, service):
    """A commit arrives when its work has another owner, whom the provider keeps from finishing first."""
    if not _spring(chaos, service, Trap(_COMMITS[service.kind][0], committed=False, stalls=True)):
        return False
    methods = ("get", "find") if service.kind == "executor" else ()
    gates = [chaos.provider.gate(method, times=ALWAYS) for method in methods]
    time.sleep(chaos.lease_seconds + 2.5)
    chaos.rig.proxies[service.name].resume()
    time.sleep(0.5)
    for gate in gates:
        gate.open()
    return True


def kill_before_publish(chaos, service):
    strike = partial(service.send_signal, signal.SIGKILL)
    return _spring(chaos, service, Trap(_COMMITS[service.kind][0], True, strike))


def kill_before_checkpoint(chaos, executor):
    strike = partial(executor.send_signal, signal.SIGKILL)
    return _spring(chaos, executor, Trap(_COMMITS["executor"][-1], False, strike))


def kill_with_create_on_its_way(chaos, *executors):
    """The request lands after the retry has looked for its object, so it makes a twin."""
    gate = chaos.provider.gate("create", when="before")
    try:
        gate.wait(timeout=2 * _WAIT_FOR_WORK_SECONDS)
    except AssertionError:
        gate.open()
        return False
    kill(chaos, *executors)
    threading.Timer(chaos.lease_seconds + 1, gate.open).start()
    return True


def lose_kafka(chaos, kafka):
    kafka.kill()
    kafka.erase()
    kafka.start()
    chaos.kafka_lost_at = time.time()


def stop_postgres(chaos, postgres):
    """SIGQUIT is its immediate mode: no checkpoint, and crash recovery at the next start."""
    backends = psutil.Process(postgres.pid).children()
    postgres.send_signal(signal.SIGQUIT)
    wait_until(lambda: not postgres.alive and not any(map(is_running, backends)), 60)
    time.sleep(chaos.random.uniform(0, chaos.lease_seconds))
    postgres.start()


def restart_all(chaos, _):
    for service in chaos.rig.cluster.services.values():
        with chaos.locks[service.name]:
            service.stop()
            _start(service)


class Fault(NamedTuple):
    name: str
    title: str
    share: int
    """Of every 500 faults."""
    victim: str
    strike: object
    """It may return False, to say that its moment did not come."""


FAULTS = [
    *(
        Fault(f"kill-{kind}", f"SIGKILL: {kind}", 18 + 17 * (kind in ("planner", "executor")), kind, kill)
        for kind in SERVICES
    ),
    *(
        Fault(
            f"freeze-{kind}",
            f"SIGSTOP past the lease: {kind}",
            8 + 14 * (kind in ("planner", "executor")),
            kind,
            freeze,
        )
        for kind in SERVICES
    ),
    Fault("crash-kafka", "SIGKILL: Kafka", 5, "kafka", crash_kafka),
    Fault("lose-kafka", "Loss of all Kafka's data", 3, "kafka", lose_kafka),
    Fault("stop-postgres", "Immediate stop of PostgreSQL", 12, "postgres", stop_postgres),
    Fault("cut-postgres", "Cut: one service from PostgreSQL", 80, "any", cut),
    Fault("stall-postgres", "Stall: one service from PostgreSQL", 40, "any", stall),
    Fault("cut-kafka", "Cut: all from Kafka", 25, "kafka", cut),
    Fault("stall-kafka", "Stall: all from Kafka", 12, "kafka", stall),
    Fault("restart", "Rolling restart of all eight services", 3, "cluster", restart_all),
    Fault(
        "before-checkpoint",
        "SIGKILL between an outside call and its checkpoint",
        25,
        "executor",
        kill_before_checkpoint,
    ),
    Fault(
        "late-create",
        "SIGKILL of both executors, with a create on its way",
        8,
        "executors",
        kill_with_create_on_its_way,
    ),
    *(
        Fault(
            f"before-publish-{kind}",
            f"SIGKILL between a commit and its message: {kind}",
            12,
            kind,
            kill_before_publish,
        )
        for kind in _COMMITS
    ),
    *(
        Fault(f"lost-answer-{kind}", f"A commit's answer is lost: {kind}", share, kind, lose_answer)
        for kind, share in zip(_COMMITS, (15, 30, 40), strict=True)
    ),
    *(
        Fault(f"late-commit-{kind}", f"A commit arrives after its lease: {kind}", 8, kind, deliver_late)
        for kind in ("planner", "executor")
    ),
]


def deal(faults, count, random):
    """Each kind comes at least once. Kafka's data is lost early, so that the later stacks test the outbox."""
    total, spare = sum(fault.share for fault in faults), max(0, count - len(faults))
    deck = [fault for fault in faults for _ in range(1 + spare * fault.share // total)]
    deck += random.choices(faults, [fault.share for fault in faults], k=max(0, count - len(deck)))
    return sorted(deck, key=lambda fault: random.random() / (3 if fault.strike is lose_kafka else 1))


class Chaos:
    """Faults overlap, though no process is the victim of two at once."""

    def __init__(self, rig, provider, random, report):
        self.rig, self.provider, self.random, self._report = rig, provider, random, report
        self.lease_seconds = rig.cluster.settings.lease_seconds
        self.counts = Counter()
        self.kafka_lost_at = 0
        self.stop = threading.Event()
        self.locks = {
            name: threading.Lock() for name in (*rig.cluster.services, "kafka-1", "postgres-1", "cluster")
        }

    def run(self, deck, overlap, patience):
        def inflict(fault):
            waiting_since = time.monotonic()
            while not self.stop.is_set() and not self._try(fault):
                if time.monotonic() > waiting_since + patience:
                    self.stop.set()
                    raise TimeoutError(f"for {patience} s, {fault.name} found no work in flight")

        with ThreadPoolExecutor(overlap) as pool:
            try:
                list(pool.map(inflict, deck))
            finally:
                self.stop.set()

    def _victims(self, fault):
        rig, services = self.rig, list(self.rig.cluster.services.values())
        if fault.victim == "executors":
            return rig.cluster.of_kind("executor")
        servers = {"kafka": [rig.kafka], "postgres": [rig.postgres], "cluster": [_WHOLE], "any": services}
        return [self.random.choice(servers.get(fault.victim) or rig.cluster.of_kind(fault.victim))]

    def _try(self, fault):
        victims = self._victims(fault)
        held = [lock for victim in victims if (lock := self.locks[victim.name]).acquire(timeout=1)]
        try:
            if len(held) < len(victims):
                return False
            if dead := [victim.name for victim in victims if victim is not _WHOLE and not victim.alive]:
                raise Broken("never stuck", f"{dead} ended though no fault had killed it")
            if not self._has_work(victims[0]):
                return False
            at = time.time()
            if fault.strike(self, *victims) is False:
                return False
            self.counts[fault.title] += 1
            self._report(at, self.counts.total(), fault, victims)
            return True
        finally:
            for lock in held:
                lock.release()

    def _has_work(self, victim):
        until = time.monotonic() + _WAIT_FOR_WORK_SECONDS
        while not self.rig.work_of(victim):
            if time.monotonic() > until:
                return False
            time.sleep(0.1)
        return True


class _Whole(NamedTuple):
    name: str


_WHOLE = _Whole("cluster")
