"""How halrm talks to the watchdog daemon: one JSON object a line, each request answered in turn."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from halrm.watchdog.seams import DeadlineAlreadySet, NoWatchdog, Receipt

SOCKET = "watchdog.sock"
_LONGEST_ADDRESS = 107


class DeadlineRequest(NamedTuple):
    deadline: float | None
    # This asks for a release that leaves a set deadline alone. The first version ignores it, and releases.
    unless_set: bool = False


@contextmanager
def address(run_dir: str) -> Iterator[str]:
    """Yields an address for the socket that is short enough to use, however deep the folder lies."""
    path = os.path.join(run_dir, SOCKET)
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
        return
    folder = os.open(run_dir, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)


def encode_request(deadline: float | None, *, unless_set: bool = False) -> bytes:
    return _line(DeadlineRequest(deadline, unless_set)._asdict())


def decode_request(line: bytes) -> DeadlineRequest:
    """Raises ValueError. Nothing but an explicit null is a release."""
    match json.loads(line, parse_int=float):
        case {"deadline": None, **rest}:
            return DeadlineRequest(None, bool(rest.get("unless_set")))
        case {"deadline": float(deadline)} if math.isfinite(deadline):
            return DeadlineRequest(deadline)
    raise ValueError("not a deadline")


def encode_answer(answer: Receipt | NoWatchdog) -> bytes:
    if isinstance(answer, NoWatchdog):
        return _line({"refused": str(answer), "standing": isinstance(answer, DeadlineAlreadySet)})
    return _line(answer._asdict())


def decode_answer(line: bytes) -> Receipt:
    """Raises NoWatchdog if the answer is a refusal, and ValueError if the line is no answer."""
    match json.loads(line, parse_int=float):
        case {"refused": str(problem), "standing": True}:
            raise DeadlineAlreadySet(problem)
        case {"refused": str(problem)}:
            raise NoWatchdog(problem)
        case {"timeout": float(timeout), "device": str(device), "last_reset": str(last_reset)}:
            return Receipt(timeout, device, last_reset)
    raise ValueError("not an answer")


def _line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"
