"""The exception with which a request is refused."""

import msgspec

from hactl.cli.errors import explained
from hactl.cli.failure import Exit, Failure


class Refusal(Failure):
    """A failure that has its own HTTP status."""

    def __init__(self, http_status: int, message: str) -> None:
        super().__init__(message, Exit.USAGE if http_status in (400, 422) else Exit.FAILED)
        self.http_status = http_status


def error_of(refusal: Refusal) -> bytes:
    return msgspec.json.encode(explained(refusal)[1])
