"""Reading the word embeddings of a pretrained encoder of the BERT family."""

from pathlib import Path

import numpy as np

from lpn_tf.core import storage
from lpn_tf.core.errors import LpnError

WORD_VECTOR_DIM = 128
_MAX_WORDS = 30_000
"""A WordPiece vocabulary lists frequent words first."""


def read_words(source: str) -> dict[str, int]:
    """Return the embedding row of each whole word of `source`, by its spelling in lower case."""
    path, rows = _resolve_file(source, "vocab.txt"), dict[str, int]()
    with storage.wrap_read_errors(path):
        tokens = path.read_text("utf-8").split("\n")
    for row, token in enumerate(tokens):
        is_word = token.isalnum() or len(token) == 1  # Not [CLS] or ##ing
        if is_word and len(rows) < _MAX_WORDS:
            rows.setdefault(token.lower(), row)
    return rows


def read_word_vectors(source: str) -> np.ndarray:
    """Return [words, WORD_VECTOR_DIM] principal components of the embeddings of `read_words`.

    The entries have a variance of about 1.
    """
    path = _resolve_file(source, "model.safetensors")
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            (name,) = filter(lambda key: key.endswith("word_embeddings.weight"), file.keys())
            vectors = file.get_tensor(name)[list(read_words(source).values())].astype(np.float32)
    except (SafetensorError, ValueError, IndexError, TypeError) as error:
        raise LpnError(f"{path} has no word_embeddings table that matches vocab.txt") from error
    vectors -= vectors.mean(0)
    axes = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, ::-1]
    vectors = vectors @ axes @ np.eye(len(axes), WORD_VECTOR_DIM, dtype=np.float32)
    return vectors / np.sqrt(np.mean(vectors**2, 1, keepdims=True) + 1e-12)


def _resolve_file(source: str, name: str) -> Path:
    """Return a file of the directory `source`, or download it from the Hub repository `source`."""
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError
    except ImportError as error:
        raise LpnError("word_vectors needs lpn-tf[pretrained]; install it") from error
    if (Path(source) / name).is_file():
        return Path(source) / name
    if Path(source).is_dir():
        raise LpnError(f"word_vectors: the directory {source} has no {name}")
    try:
        return Path(hf_hub_download(source, name))
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise LpnError(
            f"word_vectors: {source!r} is not a directory, and its {name} cannot be downloaded "
            f"from the Hugging Face Hub ({type(error).__name__})"
        ) from error
