"""The seam to the etcd member of a host that is one of two."""

import asyncio

from hacrm.two_hosts.seams import MemberError, OtherMember
from hactl.sim.engine.process import SimProcess
from hactl.sim.history import Fault, Voice
from hactl.sim.world.disk import Disk
from hactl.sim.world.environment import Environment
from hactl.sim.world.etcd import Reach, StoreHealth
from hactl.sim.world.two_members import EtcdCluster, Seat, TwoMembers

FOLDER = "/var/lib/hacrm-etcd/"
CALL_TIME = 0.01
RESTART_TIME = 0.6
CATCH_UP_TIME = 1.0


class SimMember:
    """One manager process's hold on its host's member. A set of data is a file on the host's disk."""

    def __init__(self, world: Environment, host: str, disk: Disk, process: SimProcess) -> None:
        assert isinstance(world.etcd, TwoMembers)
        self._world = world
        self._etcd = world.etcd
        self._host = host
        self._other = next(name for name in world.scenario.hosts if not host.startswith(name + "-") and name != host)
        self._disk = disk
        self._process = process

    async def has_data(self, data: str) -> bool:
        return FOLDER + data in self._disk.files

    async def check(self, data: str) -> None:
        if not await self.has_data(data):
            raise MemberError("its data is gone")

    async def start(self, data: str) -> bool:
        await self._take(CALL_TIME)
        etcd, host = self._etcd, self._host
        if not await self.has_data(data):
            cluster = etcd.cluster_of(self._other)
            seat = cluster.seats.get(host) if cluster and self._world.network.joins(host, self._other) else None
            if cluster is None or seat is None or seat.data:
                etcd.run(host, None)
                return True
            seat.data, seat.taken_at, etcd.clusters[host, data] = data, etcd.scheduler.now, cluster
            self._disk.write(FOLDER + data, b"", durable=True)
        if was_stopped := etcd.running.get(host) != data:
            etcd.run(host, data)
        return was_stopped

    async def found(self, data: str) -> None:
        await self._take(CALL_TIME)
        self._disk.write(FOLDER + data, b"", durable=True)
        await self.go_alone(data)

    async def go_alone(self, data: str) -> None:
        await self.check(data)
        await self.stop()
        await self._take(RESTART_TIME)
        if self._etcd.health is StoreHealth.OFF:
            raise MemberError("it does not start")
        if (old := self._etcd.clusters.get((self._host, data))) is not None and old.seats[self._host].learner:
            self._world.history.fail(Fault.CHECK, f"{self._host} went alone as a learner, which may lack commits.")
        self._world.history.say(Voice.HOST, f"{self._host} etcd", "is the only member")
        self._etcd.begin_cluster(self._host, data)

    async def stop(self) -> None:
        await self._take(CALL_TIME)
        self._etcd.run(self._host, None)

    async def discard(self, keep: set[str]) -> None:
        await self._take(CALL_TIME)
        for path in [path for path in self._disk.files if path.startswith(FOLDER)]:
            if path.removeprefix(FOLDER) not in keep:
                self._disk.remove(path)

    async def others(self) -> list[OtherMember]:
        await self._take(CALL_TIME)
        if (cluster := self._etcd.cluster_of(self._host)) is None or not self._etcd.works(cluster):
            raise MemberError("it does not answer")
        return [OtherMember(seat.id, seat.learner) for host, seat in cluster.seats.items() if host != self._host]

    async def add_learner(self) -> int:
        cluster = await self._to_change()
        if self._other in cluster.seats:
            raise MemberError("that address has a member already")
        seat = cluster.seats[self._other] = Seat(self._world.random.getrandbits(63))
        await self._take(CALL_TIME)
        return seat.id

    async def remove(self, member: int) -> None:
        cluster = await self._to_change()
        cluster.seats = {host: seat for host, seat in cluster.seats.items() if seat.id != member}
        self._etcd.refresh()

    async def promote(self, member: int) -> bool:
        cluster, etcd = await self._to_change(), self._etcd
        seat = cluster.seats[self._other]
        following = etcd.is_seated(self._other, cluster) and self._world.network.joins(self._host, self._other)
        if seat.id != member or not following or etcd.scheduler.now < seat.taken_at + CATCH_UP_TIME:
            return False
        seat.learner = False
        self._world.history.say(Voice.HOST, f"{self._other} etcd", "is a member again")
        etcd.refresh()
        await self._take(CALL_TIME)
        return True

    async def _to_change(self) -> EtcdCluster:
        await self._take(CALL_TIME)
        if (cluster := self._etcd.cluster_of(self._host)) is None or self._etcd.reach(self._host) is not Reach.FULL:
            raise MemberError("it has no leader")
        return cluster

    async def _take(self, seconds: float) -> None:
        self._process.check_alive()
        if self._host not in self._world.scenario.hosts:
            raise MemberError("its address belongs to another host")
        await asyncio.sleep(seconds)
