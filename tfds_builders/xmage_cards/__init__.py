"""Magic: The Gathering cards and their classes in the current XMage."""
