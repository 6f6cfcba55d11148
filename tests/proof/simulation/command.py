"""Run the deterministic simulator over a range of seeds, or replay one seed and print its trace."""

import gc
import re
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tests.proof.simulation.run import run_scenario
from tests.proof.simulation.scenario import generate_scenario
from tests.proof.simulation.shrink import shrink
from tests.proof.simulation.upkeep import scenario as upkeep_scenario

_CHUNK_SEEDS = 10


@dataclass
class Summary:
    """The results of a range of seeds."""

    seed_count: int = 0
    violations: dict = field(default_factory=dict)
    """The text of each failed seed's violation, by seed."""
    times_by_case: Counter = field(default_factory=Counter)
    seeds_by_case: Counter = field(default_factory=Counter)

    def merge(self, other):
        self.seed_count += other.seed_count
        self.violations |= other.violations
        self.times_by_case += other.times_by_case
        self.seeds_by_case += other.seeds_by_case


def configure(parser):
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--upkeep", action="store_true", help="draw plans, protection, drift and repair")
    parser.add_argument("--stop", action="store_true", help="end at the first failure")
    parser.add_argument("--replay", type=int, metavar="SEED", help="shrink this seed and print its trace")
    parser.add_argument("--whole", action="store_true", help="replay without shrinking")


def run(options):
    """Run the command, and return its exit code."""
    generate = upkeep_scenario.generate_scenario if options.upkeep else generate_scenario
    if options.replay is not None:
        scenario = generate(options.replay)
        failed = run_scenario(scenario).violation is not None
        print(trace_of(shrink(scenario) if failed and not options.whole else scenario))
        return int(failed)
    started, seeds = time.monotonic(), range(options.first, options.first + options.seeds)
    chunks = [seeds[start : start + _CHUNK_SEEDS] for start in range(0, len(seeds), _CHUNK_SEEDS)]
    total = Summary()
    # Nearly all garbage arises when a seed ends, so a worker collects only then.
    with ProcessPoolExecutor(options.jobs, initializer=gc.disable) as pool:
        for summary in pool.map(partial(run_seeds, generate=generate), chunks):
            total.merge(summary)
            for seed, violation in summary.violations.items():
                print(f"BROKEN in seed {seed}, {violation[:200]}", flush=True)
            if summary.violations and options.stop:
                pool.shutdown(cancel_futures=True)
                break
    _print_coverage(total)
    passed = total.seed_count - len(total.violations)
    print(f"{passed:,} of {total.seed_count:,} seeds passed, in {time.monotonic() - started:.0f} s.")
    return int(bool(total.violations))


def run_seeds(seeds, generate=generate_scenario):
    """Generate and run each seed's scenario, and return a `Summary`."""
    summary = Summary(len(seeds))
    for seed in seeds:
        violation, coverage = run_scenario(generate(seed))
        summary.times_by_case.update(coverage)
        summary.seeds_by_case.update(coverage.keys())
        if violation:
            summary.violations[seed] = str(violation)
        gc.collect(0)
    return summary


def trace_of(scenario):
    """Run a scenario, and return it as text, followed by everything that happened and the result."""
    lines = []
    violation = run_scenario(scenario, lines).violation
    result = f"BROKEN, {violation}" if violation else "Every guarantee held."
    return "\n".join([repr(scenario), *lines, result])


def _print_coverage(summary):
    def with_padded_numbers(case):
        return re.sub(r"\d+", lambda digits: digits[0].zfill(4), case)

    print("| kind | reached | seeds | times |\n|---|---|--:|--:|")
    for case in sorted(summary.times_by_case, key=with_padded_numbers):
        seeds, times = summary.seeds_by_case[case], summary.times_by_case[case]
        print(f"| {case.replace(': ', ' | ', 1)} | {seeds:,} | {times:,} |")
