"""Systems without a neural network."""

from lpn_tf.baselines.registry import BASELINES, Baseline, get_baseline_class

__all__ = ["BASELINES", "Baseline", "get_baseline_class"]
