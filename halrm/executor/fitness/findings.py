"""What the sources of fitness have found at one moment."""

from dataclasses import dataclass, field
from math import inf


@dataclass
class Findings:
    """Each source adds to this in turn. The first reason that is given for a resource stands."""

    now: float
    unfit: dict[str, str] = field(default_factory=dict)
    wavering: set[str] = field(default_factory=set)
    expires: float = inf  # Time alone changes something at this moment.

    def lasts_until(self, moment: float) -> bool:
        """Tells whether the moment is still to come, and if so has the findings expire then."""
        if moment > self.now:
            self.expires = min(self.expires, moment)
        return moment > self.now
