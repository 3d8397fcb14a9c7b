"""From files and datasets to tensors."""
