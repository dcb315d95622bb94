"""What hacrm, halrm and hactl share: the config, the stored records, the store, and access to the host."""

VERSION = (0, 1, 0)
__version__ = ".".join(map(str, VERSION))
