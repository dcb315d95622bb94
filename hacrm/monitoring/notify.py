"""Runs node.toml's `[notify]` command on events, one at a time."""

import asyncio
from collections.abc import Callable

import msgspec

from hacore.config.node import NotifyConfig
from hacore.config.quantities import format_duration
from hacore.records.events import Event, Level
from hacrm.fencing import process
from hacrm.monitoring.backlog import Notice
from hacrm.monitoring.parts import POLL_INTERVAL, Parts

LONGEST_COMPLAINT = 200


def is_wanted(config: NotifyConfig, event: Event) -> bool:
    return event.level is not Level.INFO if config.events is None else event.kind in config.events


class Notify:
    """Takes events from their backlog in order, and runs the command for each. A failed run is logged, not repeated."""

    def __init__(self, parts: Parts, config: NotifyConfig) -> None:
        self._parts = parts
        self._config = config

    async def run(self, working: Callable[[], None]) -> None:
        parts = self._parts
        working()
        while True:
            notices = parts.for_command.take(1)
            if not notices:
                await asyncio.sleep(POLL_INTERVAL)
            elif problem := await self._tell(notices[0]):
                parts.command_failures += 1
                text = f"notify.command {problem}. The event was: {notices[0].text}"
                parts.host.log(Event("notify", text, node=parts.host.config.name, level=Level.WARNING))

    async def _tell(self, notice: Notice) -> str:
        """Runs the command for one event. Returns what went wrong, or an empty string."""
        program, *arguments = self._config.command
        stdin = msgspec.json.encode(notice) + b"\n"
        try:
            async with asyncio.timeout(self._config.timeout):
                outcome = await process.run(program, stdin, arguments, _variables(notice))
        except TimeoutError:
            return f"was killed after {format_duration(self._config.timeout)}"
        except OSError as error:
            return f"cannot be started ({program}: {error.strerror})"
        if outcome.status == 0:
            return ""
        last = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2][:LONGEST_COMPLAINT]
        return f"exited with status {outcome.status}{last and f' ({last})'}"


def _variables(notice: Notice) -> dict[str, str]:
    values = {
        "HA_CLUSTER": notice.cluster,
        "HA_HOST": notice.host,
        "HA_EVENT": notice.kind,
        "HA_LEVEL": notice.level,
        "HA_TEXT": notice.text,
        "HA_NODE": notice.node,
        "HA_RESOURCE": notice.resource,
        "HA_RULE": notice.rule,
    }
    return {name: (value or "").replace("\0", " ") for name, value in values.items()}
