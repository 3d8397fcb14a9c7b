"""Readers that yield the rows of each input format."""
