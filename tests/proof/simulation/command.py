"""Run the deterministic simulator over a range of seeds, or replay one as a story."""

import gc
import re
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.proof.simulation.script import draw
from tests.proof.simulation.shrink import shrink
from tests.proof.simulation.user import play

_CHUNK_SEEDS = 50


def configure(parser):
    parser.add_argument("--seeds", type=int, default=1000, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--stop", action="store_true", help="end at the first failure")
    parser.add_argument("--replay", type=int, metavar="SEED", help="shrink this seed and print its story")
    parser.add_argument("--whole", action="store_true", help="replay without shrinking")


def story_of(script):
    lines = []
    violation = play(script, lines).violation
    return "\n".join([repr(script), *lines, f"BROKEN, {violation}" if violation else "Every guarantee held."])


def survey(seeds):
    """The failures by seed, how often each thing happened, and in how many seeds."""
    failures, times, reached = {}, Counter(), Counter()
    for seed in seeds:
        violation, counts = play(draw(seed))
        times.update(counts)
        reached.update(counts.keys())
        if violation:
            failures[seed] = str(violation)
    return failures, times, reached


def run(options):
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    if options.replay is not None:
        script = draw(options.replay)
        failed = play(script).violation is not None
        print(story_of(shrink(script) if failed and not options.whole else script))
        return int(failed)
    started, seeds = time.monotonic(), range(options.first, options.first + options.seeds)
    chunks = [seeds[start : start + _CHUNK_SEEDS] for start in range(0, len(seeds), _CHUNK_SEEDS)]
    failures, times, reached, played = {}, Counter(), Counter(), 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for chunk, (failed, more_times, more_reached) in zip(chunks, pool.map(survey, chunks), strict=True):
            failures |= failed
            times, reached, played = times + more_times, reached + more_reached, played + len(chunk)
            for seed, violation in failed.items():
                print(f"BROKEN in seed {seed}, {violation[:200]}", flush=True)
            if failed and options.stop:
                pool.shutdown(cancel_futures=True)
                break
    print("| kind | reached | seeds | times |\n|---|---|--:|--:|")
    for what in sorted(times, key=lambda what: re.sub(r"\d+", lambda digits: digits[0].zfill(4), what)):
        print(f"| {what.replace(': ', ' | ', 1)} | {reached[what]:,} | {times[what]:,} |")
    print(f"{played - len(failures):,} of {played:,} seeds passed, in {time.monotonic() - started:.0f} s.")
    return int(bool(failures))
