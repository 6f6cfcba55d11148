"""Times OpenTofu on the same graphs: one process, a local state file and the built-in `terraform_data`."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import Harness, Rows
from benchmarks.speed import StepTimes, median_rows
from stoker_cli.local.downloads import from_conda_forge


def opentofu(harness: Harness) -> Rows:
    """Time OpenTofu, from conda-forge, on the wide and chain workloads."""
    program = from_conda_forge("opentofu", ["opentofu"], "install micromamba") / "bin" / "tofu"
    version = json.loads(_tofu(program, harness.folder, "version", "-json"))["terraform_version"]

    def apply(folder: Path, inputs: list[str], expected: str) -> float:
        """Apply one resource for each input, check the last one's output, and return the seconds taken."""
        resources: dict[str, Any] = {f"n{i}": {"input": text} for i, text in enumerate(inputs)}
        proof = {"proof": {"value": f"${{terraform_data.n{len(inputs) - 1}.output}}"}}
        (folder / "main.tf.json").write_text(
            json.dumps({"resource": {"terraform_data": resources}, "output": proof})
        )
        seconds = timed(folder, "apply")
        if (found := _tofu(program, folder, "output", "-raw", "proof")) != expected:
            raise RuntimeError(f"OpenTofu's output is {found!r}, and should be {expected!r}")
        return seconds

    def timed(folder: Path, verb: str) -> float:
        started = time.perf_counter()
        _tofu(program, folder, verb, "-auto-approve", "-input=false")
        return time.perf_counter() - started

    def wide(size: int) -> StepTimes:
        folder = harness.new_folder()
        yield "create", apply(folder, ["a"] * size, "a")
        yield "update one", apply(folder, ["a"] * (size - 1) + ["b"], "b")
        yield "update all", apply(folder, ["c"] * size, "c")
        yield "delete", timed(folder, "destroy")

    def chain(size: int) -> StepTimes:
        folder = harness.new_folder()
        yield (
            "create",
            apply(folder, ["a", *(f"${{terraform_data.n{i}.output}}" for i in range(size - 1))], "a"),
        )
        yield "delete", timed(folder, "destroy")

    for size, run in ((1000, wide), (100, chain)):
        for row in median_rows(harness, run.__name__, harness.scaled(size), run):
            yield row | {"version": version}


def _tofu(program: Path, folder: Path, *arguments: str) -> str:
    env = {"PATH": os.defpath, "HOME": str(folder), "TF_IN_AUTOMATION": "1"}
    return subprocess.run(
        [program, *arguments], cwd=folder, env=env, check=True, capture_output=True, text=True
    ).stdout
