"""A secret file that is carried to another host. It has a format number and a checksum around its content."""

import hashlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hactl.cli.failure import Exit, Failure
from hactl.setup import disk

LARGEST = 2**20

T = TypeVar("T")


def save(path: Path, content: object, *, key: str, version: int) -> None:
    """`key` holds the format's number, and so tells one kind of file from another."""
    encoded = msgspec.json.encode(content)
    envelope = {key: version, "sha256": hashlib.sha256(encoded).hexdigest(), "content": msgspec.Raw(encoded)}
    disk.write(path, msgspec.json.encode(envelope).decode() + "\n", disk.SECRET)


def load(path: Path, kind: type[T], *, key: str, newest: int, if_damaged: str) -> T:
    """The words of `if_damaged` follow the file's name in the error."""
    layout = msgspec.defstruct("Envelope", [(key, int), ("sha256", str), ("content", msgspec.Raw)])
    try:
        with path.open("rb") as file:
            envelope: Any = msgspec.json.decode(file.read(LARGEST), type=layout)
        if getattr(envelope, key) > newest:
            raise Failure(f"{path} was made by a newer hacrm. Upgrade this host first.", Exit.USAGE)
        if hashlib.sha256(envelope.content).hexdigest() != envelope.sha256:
            raise ValueError
        return msgspec.json.decode(envelope.content, type=kind)
    except OSError as error:
        raise Failure(f"{path} cannot be read: {error.strerror}.", Exit.USAGE) from None
    except (msgspec.MsgspecError, ValueError, RecursionError):
        raise Failure(f"{path} {if_damaged}", Exit.USAGE) from None
