"""Reads what a `position` command prints. Pure."""

import re

from halrm.seams import AgentError

MOST_NUMBERS = 16
_LARGEST = 2**64 - 1
_QUOTED = 60
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")


def read_position(program: str, printed: str) -> tuple[int, ...]:
    """Raises AgentError unless the text is a few integers, apart by white space."""
    words = printed.split()
    if not words:
        raise AgentError(f"{program} printed nothing, where a position of integers is wanted")
    if len(words) <= MOST_NUMBERS and all(_INTEGER.fullmatch(word) and abs(int(word)) <= _LARGEST for word in words):
        return tuple(map(int, words))
    text = printed.strip()
    quoted = ascii(text[:_QUOTED]) + ("..." if len(text) > _QUOTED else "")
    raise AgentError(f"{program} printed {quoted}, where up to {MOST_NUMBERS} integers of 64 bits are wanted")
