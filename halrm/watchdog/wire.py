"""How halrm talks to the watchdog daemon: one JSON object a line, each request answered in turn."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

from halrm.watchdog.seams import Receipt, Refusal

SOCKET = "watchdog.sock"
_LONGEST_ADDRESS = 107


@contextmanager
def address(run_dir: str) -> Iterator[str]:
    """The socket's address, however deep the folder lies."""
    path = os.path.join(run_dir, SOCKET)
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
        return
    folder = os.open(run_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)


def encode_request(deadline: float | None) -> bytes:
    return _line({"deadline": deadline})


def decode_request(line: bytes) -> float | None:
    """Raises ValueError. Nothing but an explicit null is a release."""
    match json.loads(line, parse_int=float):
        case {"deadline": None}:
            return None
        case {"deadline": float(deadline)} if math.isfinite(deadline):
            return deadline
    raise ValueError("not a deadline")


def encode_answer(answer: Receipt | Refusal) -> bytes:
    return _line({"refused": str(answer)} if isinstance(answer, Refusal) else answer._asdict())


def decode_answer(line: bytes) -> Receipt:
    """Raises Refusal or ValueError."""
    match json.loads(line, parse_int=float):
        case {"refused": str(problem)}:
            raise Refusal(problem)
        case {"timeout": float(timeout), "device": str(device), "last_reset": str(last_reset)}:
            return Receipt(timeout, device, last_reset)
    raise ValueError("not an answer")


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
