"""Finds a dataset's files, in the manual directory or by download, and verifies them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import downloader
from tensorflow_datasets.core.download.checksums import UrlInfo
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

from lpn_tf.core.errors import LpnError

_MAX_RETRIES = 3
"""TFDS has no option for it, and its own 10 back off for over three minutes when offline."""


@dataclass(frozen=True)
class Sources:
    """A builder's files, each named by its path under the manual directory.

    Attributes:
        manager: Downloads, caches and checks SHA-256 sums.
        checksums: The builder's `checksums.tsv`, by URL.
        manual_dir: The directory whose files are used instead of downloads.
    """

    manager: tfds.download.DownloadManager
    checksums: Mapping[str, UrlInfo]
    manual_dir: Path

    def get_url(self, file: str) -> str:
        """Return the pinned URL of a file in `checksums.tsv`."""
        return {info.filename: url for url, info in self.checksums.items()}[file]

    def lines(self, file: str) -> list[str]:
        """Return the lines of a file in `checksums.tsv`."""
        return _split_lines(self._download_file(file, self.get_url(file)).read_bytes())

    def read_blob_lines(self, file: str, url: str, blob_id: str) -> list[str]:
        """Return the lines of a file that is pinned by its git blob id instead."""
        path = self.manual_dir / file
        if not path.exists():
            path = self._download_file(file, url)
        data = path.read_bytes()
        if hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() != blob_id:
            raise self._create_checksum_error(file, url)
        return _split_lines(data)

    def _download_file(self, file: str, url: str) -> Path:
        try:
            with mock.patch.object(downloader, "MAX_RETRIES", _MAX_RETRIES):
                return Path(self.manager.download(url))
        except NonMatchingChecksumError as error:
            raise self._create_checksum_error(file, url) from error
        except (OSError, tfds.download.DownloadError) as error:
            path = self.manual_dir / file
            if path.exists():
                raise LpnError(f"cannot read {path}; replace it with {url}") from error
            raise LpnError(f"cannot download {url}; put that file at {path}") from error

    def _create_checksum_error(self, file: str, url: str) -> LpnError:
        path = self.manual_dir / file
        if path.exists():
            return LpnError(f"{path} is damaged (wrong checksum); replace it with {url}")
        return LpnError(f"the download of {url} is damaged (wrong checksum); put it at {path}")


def _split_lines(data: bytes) -> list[str]:
    # Not `splitlines`, which also breaks at characters that may occur inside a record.
    return data.decode().removesuffix("\n").split("\n")
