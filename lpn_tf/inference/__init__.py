"""Using a trained model: generation, evaluation, explanation and export."""
