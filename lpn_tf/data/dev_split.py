"""Holds out a dev split."""

import hashlib
import json
from collections import Counter

from lpn_tf.core.schema import Example

MAX_DEV_ROWS = 500


def split_examples(
    examples: list[Example], dev_fraction: float
) -> tuple[list[Example], list[Example]]:
    """Return the (train, dev) examples.

    Records are assigned by their hash, so row order is irrelevant and duplicates stay in one split.
    """
    counts = Counter(example.values for example in examples)
    records = sorted(
        counts, key=lambda values: hashlib.sha256(json.dumps(values).encode()).digest()
    )
    candidates = records[:-1] if dev_fraction else []
    remaining_count = min(MAX_DEV_ROWS, max(1, round(dev_fraction * len(examples))))
    dev_records = set()
    for record in candidates:
        if counts[record] <= remaining_count:
            dev_records.add(record)
            remaining_count -= counts[record]
    if candidates and not dev_records:  # Every record has more duplicates than the dev size.
        rarest_record = min(records, key=counts.__getitem__)
        dev_records = {rarest_record} if counts[rarest_record] <= MAX_DEV_ROWS else set()
    return (
        [example for example in examples if example.values not in dev_records],
        [example for example in examples if example.values in dev_records],
    )
