"""Lines of Django and their English descriptions."""
