"""Runs benchmarks on a PostgreSQL, a Kafka and service processes of their own, all on loopback."""

import argparse
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from benchmarks import floor, opentofu, reads, report, resting, scale, speed
from benchmarks.rig import Rig, Row, Rows, machine, save

SCENARIOS: dict[str, Callable[[Rig], Rows]] = {
    scenario.__name__: scenario
    for scenario in (
        *(floor.floor, speed.speed, opentofu.opentofu, speed.costs, speed.spread),
        *(scale.growth, scale.shapes, scale.scaling, scale.slow, scale.fairness, scale.takeover),
        *(reads.reads, resting.idle, resting.startup, resting.soak),
    )
}


def parse() -> argparse.Namespace:
    listed = "\n".join(f"  {name:10}{scenario.__doc__}" for name, scenario in SCENARIOS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"scenarios:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="all of them, unless some are named")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size and duration")
    parser.add_argument("--runs", type=int, default=3, help="of each short workload; the median counts")
    parser.add_argument("--output", type=Path, metavar="FILE", help="where to write the results as JSON")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="where to draw the growth curves")
    parser.add_argument("--kafka", metavar="HOST:PORT", help="a running broker, instead of a new one")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - SCENARIOS.keys():
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}; choose from {', '.join(SCENARIOS)}")
    if arguments.scale <= 0 or arguments.runs < 1:
        parser.error("--scale and --runs must be positive")
    return arguments


def run(name: str, rig: Rig) -> Row:
    """A scenario that fails keeps its rows so far, and does not stop the others."""
    result: Row = {"rows": []}
    began = time.monotonic()
    try:
        for row in SCENARIOS[name](rig):
            result["rows"].append(row)
    except Exception as error:
        traceback.print_exc()
        result["error"] = repr(error)
    result["took_s"] = round(time.monotonic() - began)
    print(f"\n## {name} ({result['took_s']} s)\n\n{report.table(result['rows'])}", flush=True)
    return result


def main() -> int:
    arguments = parse()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    done: Row = {}
    results = {"format": 1, "machine": machine(), "scale": arguments.scale, "scenarios": done}
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="stoker-bench-")))
        rig = Rig(folder, undo, arguments.scale, arguments.runs, arguments.kafka)
        for name in arguments.scenarios or SCENARIOS:
            done[name] = run(name, rig)
            if arguments.output:
                save(arguments.output, results)
            if arguments.plot and name == "growth" and done[name]["rows"]:
                report.plot_growth(done[name]["rows"], arguments.plot)
    return any("error" in result for result in done.values())


if __name__ == "__main__":
    sys.exit(main())
