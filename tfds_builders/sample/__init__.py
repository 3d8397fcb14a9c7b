"""A made-up card game that needs no download."""
