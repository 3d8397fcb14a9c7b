"""Questions in eight domains and their logical forms."""
