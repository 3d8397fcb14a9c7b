"""Reserved ids and values that preprocessing, networks and samplers share."""

LOG_ZERO = -1e30
"""log(0). It is finite, so that a sum of impossible terms has no NaN gradient."""

EOS_ID = 0
"""The symbol that ends an output. As a decoder input, it also marks the start."""
TARGET_OOV_ID = 1
"""The id of a symbol outside the vocabulary. It can be copied, but not generated."""
SOURCE_OOV_ID = 0
"""The id of an input word outside the vocabulary."""

MAX_BATCH_HYPOTHESES = 640
"""The limit on the record count of a decoding batch times its beam size."""
MAX_BATCH_HYPOTHESIS_BYTES = 120_000
"""The limit on that product times the size in bytes of the batch's largest record."""
