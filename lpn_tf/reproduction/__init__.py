"""The experiments behind the tables of the two papers."""

from lpn_tf.reproduction.runner import reproduce

__all__ = ["reproduce"]
