"""How a command is turned down."""


class Refused(Exception):
    """Raised before anything is changed. The text says why, and what would work."""
