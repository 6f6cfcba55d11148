"""Inflict real faults on a private cluster while clients work, then check every guarantee."""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from tests.proof.chaos.clients import Broken, User
from tests.proof.chaos.faults import FAULTS, Chaos, deal
from tests.proof.chaos.rig import running_rig
from tests.proof.chaos.verdict import Verdict
from tests.support.provider import Provider

_SETTINGS = {"lease_seconds": 2, "sweep_seconds": 10, "kafka_session_seconds": 3}
"""Shorter than the defaults, so that more faults fit in a run."""


def configure(parser):
    names = [fault.name for fault in FAULTS]
    parser.add_argument("--faults", type=int, default=500, help="how many; each kind strikes at least once")
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="KIND", help=", ".join(names)
    )
    parser.add_argument("--overlap", type=int, default=4, help="most faults at once")
    parser.add_argument("--users", type=int, default=4, help="clients, each with one stack at a time")
    parser.add_argument(
        "--patience", type=float, default=180, help="seconds without progress that mean stuck"
    )
    parser.add_argument("--seed", type=int, default=0, help="orders the faults; their timing is real")


def run(options):
    folder, started = Path(tempfile.mkdtemp(prefix="stoker-chaos-")), time.monotonic()
    print(f"The logs are in {folder}, which stays if the run fails.", flush=True)
    try:
        faults, figures = inflict(folder, options)
    except Broken as broken:
        print(f"BROKEN, {broken}")
        return 1
    for heading, counts in (("fault", faults), ("in all", figures)):
        print(
            f"\n| {heading} | count |\n|---|--:|", *(f"| {k} | {n:,} |" for k, n in counts.items()), sep="\n"
        )
    print(f"\nAll guarantees held in {sum(faults.values())} faults, in {time.monotonic() - started:.0f} s.")
    shutil.rmtree(folder)
    return 0


def inflict(folder, options):
    """Returns the counts of the faults by kind, and of what they led to. Raises `Broken`."""
    kinds, random = [fault for fault in FAULTS if fault.name in options.only], Random(options.seed)
    with Provider() as provider, running_rig(folder, **_SETTINGS) as rig:
        provider.configure(honour_tokens=False)
        chaos = Chaos(rig, provider, random, _report)
        users = [
            User(chaos, f"u{n}", Random(random.random()), options.patience) for n in range(options.users)
        ]
        with ThreadPoolExecutor(len(users)) as pool:
            working = [pool.submit(user.work) for user in users]
            try:
                chaos.run(deal(kinds, options.faults, random), options.overlap, 2 * options.patience)
            finally:
                for work in working:
                    work.result()
        if dead := [name for name, service in rig.cluster.services.items() if not service.alive]:
            raise Broken("never stuck", f"{dead} ended though no fault had killed them")
        figures = Verdict(
            chaos, [record for user in users for record in user.records], options.patience
        ).judge()
    for user in users:
        figures.update(user.counts)
    return {fault.title: chaos.counts[fault.title] for fault in kinds}, figures


def _report(at, number, fault, victims):
    moment = time.strftime("%H:%M:%S", time.gmtime(at))
    print(f"{moment} {number:4} {fault.name} {' '.join(victim.name for victim in victims)}", flush=True)
