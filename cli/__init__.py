"""The `lpn-tf` command."""
