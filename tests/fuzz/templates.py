"""Fuzzes the template parser and validator. Run it with `poe fuzz`; arguments go to libFuzzer."""

import json
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["stoker_hot", "stoker_converge"], enable_loader_override=False):
    # The engine imports this module lazily, which would be too late for instrumentation.
    import stoker_hot.syntax.positions  # noqa: F401
    from tests.fuzz import inputs


def main():
    """Seed a corpus with the example templates and with generated requests, and start the fuzzer."""
    with tempfile.TemporaryDirectory() as folder:
        corpus, dictionary = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        examples = sorted((Path(__file__).parents[2] / "examples").rglob("*.yaml"))
        seeds = [path.read_bytes() for path in examples]
        seeds += [inputs.STRUCTURED_MARKER + random.Random(seed).randbytes(200) for seed in range(300)]
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
        tokens = [*inputs.FUNCTIONS, *inputs.WORDS, *inputs.CATALOG, "<<: *a", "&a ", "!!int ", "? ", "---\n"]
        dictionary.write_text(
            "\n".join(json.dumps(token) for token in tokens if token and token.isprintable())
        )
        options = [f"-dict={dictionary}", "-max_len=4096", "-timeout=20", *sys.argv[1:]]
        atheris.Setup([sys.argv[0], *options, str(corpus)], inputs.check_request)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
