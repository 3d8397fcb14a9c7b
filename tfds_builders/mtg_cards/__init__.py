"""Magic: The Gathering cards and their Java classes."""
