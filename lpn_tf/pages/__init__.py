"""Self-contained web pages of explanations and evaluations. They contain no script."""

from lpn_tf.pages.writer import check_destination, write_explanations, write_report

__all__ = ["check_destination", "write_explanations", "write_report"]
