"""Takes one host through the steps of a rotation, as far as the other hosts allow."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from hacore.certificates.files import KeyFiles, remove, write
from hacore.host.seams import Host
from hacore.store.base import StoreError
from hactl.certificates import own_keys, restarts
from hactl.certificates.board import Board
from hactl.certificates.participants import check_size, missing_for_restart, participants
from hactl.certificates.rotation_file import Participant, Rotation
from hactl.certificates.steps import Stage, Steps
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.client.endpoints import trusted_by
from hactl.client.reading import read_state
from hactl.setup.members import ListedMember, MemberChangeRefused, NoMajority

T = TypeVar("T")

PAUSE = 0.3
BEGIN_ANEW = "Delete the files, and make new ones with `hactl cert rotate`. That is safe at any step."
_WITH_ETCD = "etcd and the daemons\n"
_DAEMONS = "the daemons\n"
_REACHED = {
    Stage.TRUSTING: "Step 1 of 3: {} accepts the new keys.",
    Stage.SWITCHED: "Step 2 of 3: {} uses the new keys.",
    Stage.DONE: "Step 3 of 3: {} refuses the old keys.",
}


class _NotYet(Exception):
    """The text is a sentence that says what is waited for."""


async def present_hosts(host: Host, files: KeyFiles) -> dict[str, Participant]:
    """Returns the cluster's hosts, or refuses if etcd is too small for a rotation."""
    two_hosts = host.config.two_hosts is not None
    state, members = await read_state(host), await _listed(host, files)
    check_size(members, two_hosts=two_hosts)
    return participants(state, members, two_hosts=two_hosts)


async def _listed(host: Host, files: KeyFiles) -> list[ListedMember]:
    try:
        return own_keys.members(files, *await trusted_by(host)).current()
    except (NoMajority, MemberChangeRefused) as error:
        raise StoreError(str(error)) from None


class Rotator:
    """A stage is posted only once this host's processes run with it. `restart_due` bridges a crash before that."""

    def __init__(
        self, host: Host, rotation: Rotation, files: KeyFiles, board: Board, timeout: float, tell: Callable[[str], None]
    ) -> None:
        self._host = host
        self._rotation = rotation
        self._files = files
        self._board = board
        self._timeout = timeout
        self._tell = tell
        self._member = own_keys.member_url(host.config)
        self.steps = Steps(rotation, files, Path(host.config.peers.key_file) if host.config.peers else None)

    async def advance(self) -> dict[str, Stage]:
        """Returns the stage of every host, once this one is done or has to wait for another."""
        while True:
            if self._files.restart_due.exists():
                await self._restart()
            await self._patiently(self._member_serves)
            await self._patiently(self._board.end_turn)
            stages = await self._patiently(lambda: self._board.post(self.steps.stage()))
            stage = self.steps.stage()
            if stage is Stage.DONE:
                return stages
            if await self._patiently(lambda: present_hosts(self._host, self._files)) != self._rotation.hosts:
                raise Failure(f"A host has come, gone or been replaced since these files were made. {BEGIN_ANEW}")
            if min(stages.values()) < stage:
                return stages
            await self._step(Stage(stage + 1))

    async def _step(self, stage: Stage) -> None:
        # etcd reads its certificate at every connection, but the authorities only at its start.
        with_etcd = self._member is not None and stage is not Stage.SWITCHED
        await self._patiently(lambda: self._ready(with_etcd))
        write(self._files.restart_due, _WITH_ETCD if with_etcd else _DAEMONS)
        self.steps.take(stage)
        await self._restart()
        self._tell(_REACHED[stage].format(self._rotation.name))

    async def _restart(self) -> None:
        with_etcd = self._files.restart_due.read_text() == _WITH_ETCD
        await self._patiently(lambda: self._ready(with_etcd))
        if with_etcd:
            restarts.restart_member(self._host.config)
            await self._patiently(self._member_serves)
        restarts.restart_daemons()
        remove(self._files.restart_due)

    async def _ready(self, with_etcd: bool) -> None:
        """The turn comes first, so that no other host restarts a member after it was counted here."""
        if holder := await self._board.take_turn():
            raise _NotYet(f"{holder} is in the middle of a step. If the command has ended there, run it there again.")
        if with_etcd:
            members = await _listed(self._host, self._files)
            check_size(members, two_hosts=self._host.config.two_hosts is not None)
            serving = [member.name for member in members if any(map(self._serves, member.client_urls))]
            if absent := missing_for_restart(members, self._rotation.name, serving):
                await self._board.end_turn()
                raise _NotYet(f"etcd cannot spare this host's member until {', '.join(absent)} is back.")

    async def _member_serves(self) -> None:
        if self._member is not None and not self._serves(self._member):
            raise _NotYet("This host's etcd member does not serve. See: journalctl -u hacrm-etcd")

    def _serves(self, url: str) -> bool:
        try:
            own_keys.members(self._files, url).current()
        except (NoMajority, MemberChangeRefused):
            return False
        return True

    async def _patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        give_up = self._host.clock.now() + self._timeout
        while True:
            try:
                return await attempt()
            except _NotYet as obstacle:
                failure = Failure(f"{str(obstacle).rstrip('.')}. Then run this again.", Exit.UNDER_WAY)
            except StoreError as error:
                failure = Failure(f"{unreachable(error)} Once it is back, run this again.", Exit.UNREACHABLE)
            if self._host.clock.now() >= give_up:
                raise failure
            await asyncio.sleep(PAUSE)
