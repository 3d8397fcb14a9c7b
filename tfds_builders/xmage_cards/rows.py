"""Training rows beyond the real classes: single abilities, and cards recombined from them."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from lpn_tf.integrations.xmage import java
from lpn_tf.integrations.xmage.cards import Card
from lpn_tf.integrations.xmage.classes import CardClass, format_class
from lpn_tf.integrations.xmage.rules import split_abilities
from lpn_tfds.base import Row
from lpn_tfds.xmage_cards.canonical import CanonicalClass

_RECENCY_FACTOR = 12
"""How many times likelier the newest card is to be sampled than the oldest."""

Entry = tuple[Card, CanonicalClass]


def create_ability_rows(entries: Sequence[Entry]) -> Iterator[Row]:
    """Yield a nameless row for each distinct ability. The last of `entries` to have it wins."""
    codes = {
        tuple(card.to_ability_record(text).items()): java.unmask("\n".join(block))
        for card, canonical in entries
        for text, block in canonical.abilities
    }
    return (dict(record) | {"code": code} for record, code in codes.items())


def create_recombined_rows(entries: Sequence[Entry], row_count: int) -> Iterator[Row]:
    """Yield cards with the header of one card and abilities of others of its type.

    `entries` is in order of date. Recent cards, which use the current API, are sampled more often.
    """
    rng = random.Random(0)
    weights = [_RECENCY_FACTOR ** (index / len(entries)) for index in range(len(entries))]
    pools = defaultdict(list)
    for (card, canonical), weight in zip(entries, weights, strict=True):
        for text, block in canonical.abilities:
            # Keywords are frequent and easy, and would crowd out the other abilities.
            ability = (card.replace_self_references(text), block)
            pools[_get_pool_key(card)].append((ability, weight if "." in text else weight / 3))
    samplers = {
        key: ([ability for ability, _ in pool], list(accumulate(weight for _, weight in pool)))
        for key, pool in pools.items()
    }
    hosts, names = (rng.choices(entries, weights, k=row_count) for _ in range(2))
    for (host, _), (name_donor, _) in zip(hosts, names, strict=True):
        if _get_pool_key(host) not in samplers:
            continue
        abilities, cumulative_weights = samplers[_get_pool_key(host)]
        count = max(len(split_abilities(host)), 2)
        chosen = dict(rng.choices(abilities, cum_weights=cumulative_weights, k=count))
        texts = sorted(chosen, key=lambda text: "." in text)
        card = replace(host, name=name_donor.name, description="\n".join(texts))
        if split_abilities(card) == texts:
            code = format_class(card, CardClass([chosen[text] for text in texts]))
            yield card.to_record() | {"code": code}


def _get_pool_key(card: Card) -> tuple[str, ...]:
    attachments = {"Aura", "Equipment", "Saga", "Class"}.intersection(card.subtypes)
    return (*card.card_types[-1:], *sorted(attachments))
