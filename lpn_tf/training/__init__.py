"""Training: from data and a config to a run directory."""
