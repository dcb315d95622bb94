"""An operator's commands. The manager takes them one at a time, so two of them cannot race."""

from hacore.config.model import Wanted
from hacore.frozen import Frozen
from hacore.records.cluster import Disarm

LONGEST_AUTHOR = 160


class SetState(Frozen, frozen=True, tag="set-state"):
    resources: tuple[str, ...]
    state: Wanted


class Clear(Frozen, frozen=True, tag="clear"):
    resources: tuple[str, ...]


class Restart(Frozen, frozen=True, tag="restart"):
    resources: tuple[str, ...]


class Move(Frozen, frozen=True, tag="move"):
    resource: str
    node: str
    offline: bool = False


class Promote(Frozen, frozen=True, tag="promote"):
    resource: str  # This is the role, `NAME/primary`.
    node: str
    accept_loss: bool = False


class Reinit(Frozen, frozen=True, tag="reinit"):
    resources: tuple[str, ...]  # These are replicas, `NAME@NODE`.


class Maintenance(Frozen, frozen=True, tag="maintenance"):
    node: str
    on: bool
    force: bool = False


class ConfirmOff(Frozen, frozen=True, tag="confirm-off"):
    node: str
    # The operator saw this revision of the lock, so a late request cannot apply to a host that has since come back.
    lock_revision: int


class Fence(Frozen, frozen=True, tag="fence"):
    node: str
    epoch: str
    level: int | None = None  # Only this level is tried. hactl refuses it while an older manager could ignore it.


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
Command = SetState | Clear | Restart | Move | Promote | Reinit | Forget | NodeCommand | SetArmed | SetStopped | Scale


class Request(Frozen, frozen=True):
    """An operator's command on its way to the manager, which deletes it when it answers.

    The client must guard its put on the absence of both this key and the answer's, so that a retry cannot run the
    command twice.
    """

    command: Command
    author: str = ""  # This is "USER on NODE", or only the node. It is only ever shown.
    timeout: float | None = None  # The request expires this long after it was sent.
    seen_revision: int = 0  # The client had seen this revision of the store by then, which dates the request.

    @property
    def shown_author(self) -> str:
        return "".join(letter if letter.isprintable() else "?" for letter in self.author[:LONGEST_AUTHOR])


class Answer(Frozen, frozen=True):
    """The manager's reply to a request. The manager deletes old ones.

    It is committed with, or after, the records that the command changed. A client that withdraws its request writes a
    refusal here itself.
    """

    accepted: bool
    text: str
    resources: tuple[str, ...] = ()  # The command set these resources in motion.
    expired: bool = False  # The request may have been too old. A client that still waits sends it again.
