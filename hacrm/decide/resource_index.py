"""What the last look at each resource found, for the steps that concern all resources together."""

from hacrm.decide.draft import Draft
from hacrm.decide.resource.causes import Condition
from hacrm.decide.resource.phase import is_migrating


class ResourceIndex:
    """It only saves a pass over every resource. The first round of a new manager looks at all, and so fills it."""

    def __init__(self) -> None:
        self.conditions: dict[str, Condition] = {}
        self.busy: set[str] = set()
        self.migrating: set[str] = set()
        self.stuck: set[str] = set()  # A stop of these has failed.
        self.probing: dict[str, int] = {}  # Each of these waits for that round of probes.

    def note(self, draft: Draft, name: str, condition: Condition) -> None:
        self.drop(name)
        self.conditions[name] = condition
        if condition.busy:
            self.busy.add(name)
        if is_migrating(draft, name):
            self.migrating.add(name)
        if draft.stuck(name):
            self.stuck.add(name)
        if (round := draft.record(name).probes.round) is not None:
            self.probing[name] = round

    def drop(self, name: str) -> None:
        for names in (self.busy, self.migrating, self.stuck):
            names.discard(name)
        self.conditions.pop(name, None)
        self.probing.pop(name, None)
