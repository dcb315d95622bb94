"""The replies that only the service gives. The others are what `hactl --json` prints."""

from typing import Any

from msgspec import Struct

from hacore.cluster.status import ClusterStatus, ResourceStatus
from hactl.api.contract.roles import Role
from hactl.cli.errors import ConfigMistake
from hactl.commands.change import Outcome
from hactl.commands.events import PastEvent


class SignedIn(Struct):
    name: str
    role: Role
    cluster: str
    node: str  # This host serves the request.
    expires: float | None  # A token ends at this time, in seconds since 1970.
    demo: bool


class ResourceDetail(Struct):
    name: str
    status: ResourceStatus
    priority: int
    cpu: float
    memory: int
    requires: list[str]
    after: list[str]
    beside: list[str]
    rules: list[str]
    definition: dict[str, Any] | None  # This says how it runs, and only an admin gets it.


class ConfigFiles(Struct):
    revision: int  # This is 0 if no config has been committed.
    files: dict[str, str]


class Note(Struct):
    """A line that `hactl` would print as the change goes on."""

    text: str
    warning: bool


class ChangeStatus(Struct):
    """How far a change has got. `ok`, `exit`, `error` and `outcome` count once it is finished."""

    id: str
    action: str
    about: list[str]  # The request named these.
    by: str
    node: str  # The service on this host carries it out.
    began: float  # This is in seconds since 1970.
    finished: bool = False
    ok: bool = False
    exit: int = 4  # `hactl` would exit with this status.
    error: str = ""
    mistakes: list[ConfigMistake] = []
    progress: list[Note] = []
    outcome: Outcome | None = None


class Silence(Struct):
    silent_for: float  # The service has seen no heartbeat for so many seconds.
    recovery_in: float | None  # Its promise runs out in so many seconds. None means that time frees nothing.


class Frame(Struct):
    """Unless it is `whole`, the status has only the nodes, resources, groups and replicated resources that changed."""

    whole: bool
    time: float
    status: ClusterStatus
    gone: dict[str, list[str]]  # These names have left those four tables.
    silences: dict[str, Silence]
    events: list[PastEvent]
