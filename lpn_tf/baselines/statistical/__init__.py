"""Statistical machine translation, as the LPN paper used it for its baselines."""
