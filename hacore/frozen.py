"""The base of every record."""

import msgspec


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    """An immutable record. Defaults are left out when it is stored, so changing a default changes the stored format."""
