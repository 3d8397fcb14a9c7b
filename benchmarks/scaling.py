"""Time per example and peak memory in training, on Django and on ten times as many examples.

In each further copy, the longer words that an example copies get a suffix on both sides, so the
vocabulary grows with the data. Each size trains with its own default settings.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

import click
import harness

from lpn_tf.data.datasets import load_dataset


def rename_identifiers(description: str, code: str, copy: int) -> dict[str, str]:
    """Copy number `copy` of an example."""
    shared = set(re.findall(r"[a-z]{7,}", description)) & set(re.findall(r"[a-z]{7,}", code))
    description, code = (
        re.sub("[a-z]+", lambda m: m[0] + "x" * copy * (m[0] in shared), text)
        for text in (description, code)
    )
    return {"description": description, "code": code}


@click.command(help=__doc__)
@click.option("--times", default=10)
@click.option("--seconds", default=20.0, help="How long to time the steps.")
def main(times: int, seconds: float) -> None:
    examples, results = load_dataset("django_code").splits["train"], []
    with tempfile.TemporaryDirectory() as directory:
        for copies in (1, times):
            path = Path(directory, "rows.jsonl")
            rows = (
                rename_identifiers(e.values[0], e.code, copy)
                for copy in range(copies)
                for e in examples
            )
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            job = {"config": "lpn-plus", "dataset": path, "seconds": seconds}
            results.append(harness.run_worker(sys.executable, "lpn_train", job, {}))
    print(json.dumps({"machine": harness.get_machine(), "runs": results}, indent=1))


if __name__ == "__main__":
    main()
