"""Hearthstone cards and their Python classes."""
