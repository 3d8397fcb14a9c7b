"""The record that the playground opens on. It never comes from a model's training data."""

import json
from pathlib import Path

from lpn_tf import zoo
from lpn_tf.core.schema import Schema


def create_example_record(schema: Schema) -> dict[str, str]:
    """Return the first made-up example of a zoo model with the same fields, or placeholders."""
    for model in zoo.models():
        if tuple(model["fields"]) == schema.names:
            line, *_ = Path(model["directory"], zoo.EXAMPLES).read_bytes().splitlines()
            example = json.loads(line)
            return {name: str(example.get(name, "")) for name in schema.names}
    return {f.name: "1" if f.kind == "singular" else f"example {f.name}" for f in schema.fields}
