"""Writes files so that they appear whole or not at all, and nobody else can read them on the way."""

import os
import tempfile
from pathlib import Path

from hactl.cli.failure import Failure

SECRET = 0o600
PUBLIC = 0o644


def read(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Failure(f"{path} cannot be read: {error.strerror}.{_hint(error)}") from None


def write(path: Path, text: str, mode: int) -> None:
    try:
        path.parent.mkdir(0o700 if mode == SECRET else 0o755, parents=True, exist_ok=True)
        _replace(path, text, mode)
    except OSError as error:
        raise Failure(f"{path} cannot be written: {error.strerror}.{_hint(error)}") from None


def _replace(path: Path, text: str, mode: int) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _hint(error: OSError) -> str:
    return " Run this as root." if isinstance(error, PermissionError) and os.geteuid() else ""
