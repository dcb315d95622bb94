"""An operator's commands. The manager takes them one at a time, so two of them cannot race."""

from hacore.config.model import Wanted
from hacore.frozen import Frozen
from hacore.records.cluster import Disarm


class SetState(Frozen, frozen=True, tag="set-state"):
    resources: tuple[str, ...]
    state: Wanted


class Clear(Frozen, frozen=True, tag="clear"):
    resources: tuple[str, ...]


class Move(Frozen, frozen=True, tag="move"):
    resource: str
    node: str
    offline: bool = False


class Maintenance(Frozen, frozen=True, tag="maintenance"):
    node: str
    on: bool
    force: bool = False


class ConfirmOff(Frozen, frozen=True, tag="confirm-off"):
    node: str
    lock_revision: int  # as the operator saw it, so that a late request cannot speak for a host that came back


class Fence(Frozen, frozen=True, tag="fence"):
    node: str
    epoch: str


class SetArmed(Frozen, frozen=True, tag="set-armed"):
    disarm: Disarm | None


class SetStopped(Frozen, frozen=True, tag="set-stopped"):
    stopped: bool


class Scale(Frozen, frozen=True, tag="scale"):
    group: str
    count: int


class RemoveNode(Frozen, frozen=True, tag="remove-node"):
    node: str
    force: bool = False


class Forget(Frozen, frozen=True, tag="forget"):
    resource: str


NodeCommand = Maintenance | ConfirmOff | Fence | RemoveNode
Command = SetState | Clear | Move | Forget | NodeCommand | SetArmed | SetStopped | Scale


class Request(Frozen, frozen=True):
    """Put it guarded on the absence of both its key and its answer's. The manager deletes it when it answers."""

    command: Command
    author: str = ""


class Answer(Frozen, frozen=True):
    """Committed with, or after, the records that the command changed. The manager deletes old ones."""

    accepted: bool
    text: str
    resources: tuple[str, ...] = ()  # those that it set in motion
