"""Where the hosts of a rotation tell each other how far they are, and take turns to restart.

A removed host can still write to the store. So a host signs its stage with the rotation's secret: a forged one would
make the others go on too early, and cut that host off.
"""

import hmac

import msgspec

from hacore.store.base import AtRevision, Delete, HasValue, Put, Store, get
from hactl.certificates.rotation_file import Rotation
from hactl.certificates.steps import Stage

SUFFIX = "+rotation"  # No cluster's name has a plus sign, so the daemons never see these keys.
_STAGES = "stages/"
_TURN = "turn"


class Board:
    """Every method may be repeated after a StoreError.

    A host has one entry for all rotations. If two rotations are begun, neither goes on until all hosts follow one.
    """

    def __init__(self, store: Store, rotation: Rotation) -> None:
        self._store = store
        self._rotation = rotation
        self._name = rotation.name.encode()

    async def post(self, stage: Stage) -> dict[str, Stage]:
        """Posts this host's stage, and then returns that of every host."""
        name = self._rotation.name
        await self._store.commit([], [Put(_STAGES + name, self._signed(name, stage))])
        posted = {key: entry.value for key, entry in (await self._store.read(_STAGES)).entries.items()}
        return {
            host: next((each for each in Stage if posted.get(_STAGES + host) == self._signed(host, each)), Stage.OLD)
            for host in self._rotation.hosts
        }

    async def take_turn(self) -> str | None:
        """Returns who has the turn instead. It never expires, because that host's member may still be down."""
        while True:
            entry = await get(self._store, _TURN)
            holder = entry.value.decode(errors="replace") if entry else None
            if holder in self._rotation.hosts:
                return None if holder == self._rotation.name else holder
            await self._store.commit([AtRevision(_TURN, entry.revision if entry else 0)], [Put(_TURN, self._name)])

    async def end_turn(self) -> None:
        await self._store.commit([HasValue(_TURN, self._name)], [Delete(_TURN)])

    def _signed(self, host: str, stage: Stage) -> bytes:
        message = msgspec.json.encode([host, stage.name])
        return hmac.new(self._rotation.secret.encode(), message, "sha256").hexdigest().encode()
