"""Search over integer ids. Nothing here knows about text, networks or the lattice."""

from lpn_tf.samplers.beam_sampler import BeamSampler, Decoder, SearchInputs, SearchResults
from lpn_tf.samplers.cascade import run_cascade
from lpn_tf.samplers.constraints import Constraint, NestingConstraint
from lpn_tf.samplers.stopping import StoppingCriteria

__all__ = [
    "BeamSampler",
    "Constraint",
    "Decoder",
    "NestingConstraint",
    "SearchInputs",
    "SearchResults",
    "StoppingCriteria",
    "run_cascade",
]
