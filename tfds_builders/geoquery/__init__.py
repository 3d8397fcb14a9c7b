"""Questions on US geography and their logical forms."""
