"""The exceptions and warnings whose messages are intended for users."""


class LpnError(Exception):
    """An error in the user's input, files or options. Its message is a single line."""


class UnknownFieldError(LpnError):
    """A record has a key that is not a field of the schema."""


class LpnWarning(UserWarning):
    """A condition that does not stop an operation but can affect its result."""
