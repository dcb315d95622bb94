"""The base of every record."""

import msgspec


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    """Defaults are left out when a record is stored, so a default is part of the stored format."""
