"""Turn structured records into code with Latent Predictor Networks."""

from lpn_tf import zoo
from lpn_tf.core.config import Config
from lpn_tf.core.errors import LpnError, LpnWarning
from lpn_tf.core.outputs import Output
from lpn_tf.inference.model import Model, load
from lpn_tf.training.api import train

__all__ = ["Config", "LpnError", "LpnWarning", "Model", "Output", "load", "train", "zoo"]
