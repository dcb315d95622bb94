"""One thing that is wrong with a resource."""

from collections.abc import Iterable
from difflib import get_close_matches

from hacore.frozen import Frozen


class Remark(Frozen, frozen=True):
    """An error is wrong on every host. A warning holds for this one, which may not be meant to run the resource.

    Advice is a warning about a resource that can run all the same, so it never holds up a change.
    """

    resource: str
    key: str
    text: str
    fix: str = ""
    error: bool = False
    advice: bool = False

    def __str__(self) -> str:
        return f"resources.{self.resource}.{self.key}: {self.text}" + (f"; {self.fix}" if self.fix else "")


def suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    close = get_close_matches(word, list(choices), n=1)
    return f"did you mean {close[0]!r}?" if close else otherwise
