"""The base class of the builders, with string features, an index and three splits."""

import abc
import dataclasses
import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from lpn_tf.data.datasets import EXTRA_FEATURES, SCHEMAS, compute_fingerprint, convert_to_example
from lpn_tfds.sources import Sources

Row = dict[str, str]


class Splits(NamedTuple):
    """A dataset's rows, in file order."""

    train: list[Row]
    validation: list[Row]
    test: list[Row]


class RecordBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds a dataset of records and their code.

    A subclass implements `read`. Its docstring is the dataset's description, and its fields are
    those of `SCHEMAS[name]`.
    """

    VERSION = tfds.core.Version("1.0.0")
    HOMEPAGE: ClassVar[str | None] = None
    _max_examples_per_split: int | None = None

    @abc.abstractmethod
    def read(self, sources: Sources) -> Splits:
        """Read every row. Notes for users go in the list `self.info.metadata["notes"]`."""

    def download_and_prepare(
        self, *, download_config: tfds.download.DownloadConfig | None = None, **kwargs: Any
    ) -> None:
        """As in TFDS, but `manual_dir` defaults to LPN_TF_MANUAL_DIR, and GCS is never queried."""
        config = download_config or tfds.download.DownloadConfig()
        downloads = Path(kwargs.get("download_dir") or Path(self.data_dir_root, "downloads"))
        manual_dir = (
            config.manual_dir or os.environ.get("LPN_TF_MANUAL_DIR") or downloads / "manual"
        )
        self._manual_dir = Path(manual_dir).expanduser()
        self._max_examples_per_split = config.max_examples_per_split
        config = dataclasses.replace(config, manual_dir=self._manual_dir, try_download_gcs=False)
        super().download_and_prepare(download_config=config, **kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        names = (*SCHEMAS[self.name].names, "code", *EXTRA_FEATURES.get(self.name, ()))
        features = {"index": np.int64, **{name: tfds.features.Text() for name in names}}
        return self.dataset_info_from_configs(
            description=inspect.getdoc(self),
            features=tfds.features.FeaturesDict(features),
            supervised_keys=({name: name for name in SCHEMAS[self.name].names}, "code"),
            homepage=self.HOMEPAGE,
            metadata=tfds.core.MetadataDict(notes=[]),
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        splits = self.read(Sources(dl_manager, self.url_infos or {}, self._manual_dir))
        schema, limit = SCHEMAS[self.name], self._max_examples_per_split
        if limit is not None and limit < max(map(len, splits)):
            self.info.metadata["max_examples_per_split"] = limit
        self.info.metadata["fingerprints"] = {
            name: compute_fingerprint([convert_to_example(row, schema) for row in rows[:limit]])
            for name, rows in splits._asdict().items()
        }
        return {name: self._generate_examples(rows) for name, rows in splits._asdict().items()}

    def _generate_examples(self, rows: list[Row]) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, row in enumerate(rows):
            yield index, {"index": index, **row}
