"""Code that is specific to one target project."""
