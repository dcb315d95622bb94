"""Holds what the monitoring services share."""

from dataclasses import dataclass, field

from hacore.host.seams import Host
from hacrm.monitoring.backlog import Backlog
from hacrm.monitoring.published import Published
from hacrm.monitoring.status_cache import StatusCache

POLL_INTERVAL = 0.2  # the services look for news this often, so the manager never has to wake them


class Unavailable(Exception):
    """A service cannot work for now. The text is for the operator, and holds no secret."""


@dataclass
class Parts:
    """Holds the state that the services share. The manager's thread feeds the status cache and the backlogs."""

    host: Host
    status_cache: StatusCache
    published: Published
    for_mqtt: Backlog = field(default_factory=Backlog)
    for_command: Backlog = field(default_factory=Backlog)
    mqtt_connected: bool = False
    command_failures: int = 0
