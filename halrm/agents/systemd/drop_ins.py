"""Writes the drop-ins through which a resource's units get settings of the cluster's."""

import os

from hacore.host.seams import Files


def put_drop_in(files: Files, path: str, setting: bytes) -> bool:
    """Returns whether the file had to be written.

    It holds no secret. If others cannot read it, systemd logs a warning each time that it loads the unit.
    """
    if files.read(path) == setting:
        return False
    files.write(path, setting)
    os.chmod(path, 0o644)
    return True
