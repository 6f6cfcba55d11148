"""Break each mechanism in turn, and show that the simulator, the chaos run or a test catches it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.proof.mutation.mutations import MUTATIONS
from tests.support.stokers import REPOSITORY


def configure(parser):
    names = [mutation.name for mutation in MUTATIONS]
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names)
    )
    parser.add_argument(
        "--by",
        choices=("simulate", "chaos", "pytest"),
        help="only the mutations that this command must catch",
    )


def run(options):
    """Run the chosen mutations and print a table. Return 1 if any mutation was missed."""
    chosen = [
        mutation
        for mutation in MUTATIONS
        if mutation.name in options.only and options.by in (None, mutation.command[0])
    ]
    missed = 0
    print("| mutation | fault | caught by | as |\n|---|---|---|---|")
    for mutation in chosen:
        violation = first_violation(mutation)
        missed += violation is None
        print(
            f"| {mutation.name} | {mutation.description} | {mutation.command[0]} | {violation or 'MISSED'} |",
            flush=True,
        )
    print(f"{len(chosen) - missed} of {len(chosen)} mutations were caught.")
    return int(missed > 0)


def apply_mutation(mutation, folder):
    """Copy each affected package into the folder and edit the copy. On PYTHONPATH, the copy is imported."""
    for path, old, new in mutation.edits:
        parts = Path(path).parts
        start = next(index for index, part in enumerate(parts) if part.startswith("stoker_"))
        if not (package := folder / parts[start]).exists():
            shutil.copytree(
                Path(REPOSITORY, *parts[: start + 1]), package, ignore=shutil.ignore_patterns("*.pyc")
            )
        file = folder.joinpath(*parts[start:])
        text = file.read_text()
        if text.count(old) != 1:
            raise ValueError(
                f"the mutation {mutation.name} no longer applies to {path}: {old!r} must occur once"
            )
        compile(text := text.replace(old, new), path, "exec")
        file.write_text(text)


def first_violation(mutation):
    """Run the mutation's command on mutated source, and return the first violation reported, or None."""
    with tempfile.TemporaryDirectory(prefix="stoker-mutant-") as folder:
        os.chmod(folder, 0o755)
        apply_mutation(mutation, Path(folder))
        module = () if mutation.command[0] == "pytest" else ("tests.proof",)
        process = subprocess.run(
            [sys.executable, "-m", *module, *mutation.command],
            cwd=REPOSITORY,
            env=os.environ | {"PYTHONPATH": folder, "TMPDIR": folder},
            stdout=subprocess.PIPE,
            text=True,
        )
    violations = (line for line in process.stdout.splitlines() if line.startswith(("BROKEN", "FAILED")))
    return next((line.removeprefix("BROKEN").strip(", ")[:140] for line in violations), None)
