"""Fuzzes the loader and the validator: `poe fuzz`. Arguments go to libFuzzer."""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stoker_hot", "stoker_converge"], enable_loader_override=False):
    import stoker_hot.syntax.positions  # noqa: F401
    from tests.fuzz import inputs


def main():
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        examples = sorted((Path(__file__).parents[2] / "examples").rglob("*.yaml"))
        seeds = [path.read_bytes() for path in examples]
        seeds += [b"\x80" + random.Random(seed).randbytes(200) for seed in range(300)]
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
        tokens = [*inputs.FUNCTIONS, *inputs.WORDS, *inputs.CATALOG, "<<: *a", "&a ", "!!int ", "? ", "---\n"]
        words.write_text("\n".join(json.dumps(it) for it in tokens if it and it.isprintable()))
        options = [f"-dict={words}", "-max_len=4096", "-timeout=20", *sys.argv[1:]]
        atheris.Setup([sys.argv[0], *options, str(corpus)], inputs.check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
