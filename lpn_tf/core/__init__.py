"""Errors, schemas, outputs, settings and storage. Nothing here imports TensorFlow."""
