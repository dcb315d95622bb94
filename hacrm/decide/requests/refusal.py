"""How a command is turned down."""


class RequestRefused(Exception):
    """Raised before anything is changed. The text says why, and what would work."""
