"""TFDS builders. Importing this package registers them, so that `tfds.load` finds them by name."""

from lpn_tfds.django_code.django_code_dataset_builder import DjangoCode
from lpn_tfds.geoquery.geoquery_dataset_builder import Geoquery
from lpn_tfds.hearthstone_cards.hearthstone_cards_dataset_builder import HearthstoneCards
from lpn_tfds.mtg_cards.mtg_cards_dataset_builder import MtgCards
from lpn_tfds.overnight.overnight_dataset_builder import Overnight
from lpn_tfds.sample.sample_dataset_builder import Sample
from lpn_tfds.xmage_cards.xmage_cards_dataset_builder import XmageCards

__all__ = [
    "DjangoCode",
    "Geoquery",
    "HearthstoneCards",
    "MtgCards",
    "Overnight",
    "Sample",
    "XmageCards",
]
