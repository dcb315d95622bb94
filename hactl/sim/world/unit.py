"""Supervises one daemon as systemd would."""

from collections.abc import Callable
from typing import Protocol

from hacore.frozen import Frozen
from hactl.sim.engine.process import SimProcess
from hactl.sim.history import Voice
from hactl.sim.world.environment import Environment
from hactl.sim.world.troubles import Trouble


class Supervised(Protocol):
    async def run(self) -> int: ...

    def terminate(self) -> None:
        """Handles SIGTERM."""

    def hand_over(self) -> None:
        """Handles the signal of `systemctl restart`."""


class ServiceSpec(Frozen, frozen=True):
    """How a unit makes its daemon, and how long that takes to start and may take to stop."""

    make: Callable[[SimProcess], Supervised]
    start_time: float  # This long passes from the end of one process until the next is at work.
    stop_timeout: float | None
    absence: Trouble
    on_end: Callable[[], None] = lambda: None


class SimUnit:
    """One systemd unit. It has at most one process, and starts a new one for as long as the unit is wanted."""

    def __init__(
        self, world: Environment, host: str, name: str, service: ServiceSpec, spawn: Callable[[str], SimProcess]
    ) -> None:
        self.process: SimProcess | None = None
        self.daemon: Supervised | None = None
        self._host = host
        self._world = world
        self._spawn = spawn
        self._source = f"{host} {name}"
        self._service = service
        self._wanted = False
        self._launches = 0  # A planned launch is void once this has changed.
        self._when_stopped: list[Callable[[], None]] = []

    def start(self, delay: float | None = None) -> None:
        self._wanted = True
        if self.process is None:
            self._launches += 1
            delay = self._service.start_time if delay is None else delay
            self._world.scheduler.after(delay, self._launch, self._launches)

    def stop(self, then: Callable[[], None] = lambda: None) -> None:
        self._wanted = False
        self._launches += 1
        if self.process is None:
            then()
        else:
            self._when_stopped.append(then)
            self._signal(self.process, lambda daemon: daemon.terminate())

    def restart(self) -> None:
        if self.process is None:
            self.start()
        elif self._wanted:
            self._signal(self.process, lambda daemon: daemon.hand_over())
        else:
            self._wanted = True

    def kill(self, after: int = 0) -> None:
        if self.process and after:
            self.process.set_trap(after, self.kill)
        elif self.process:
            self._world.history.say(Voice.HOST, self._source, "is killed")
            self.process.kill()
            self._ended()

    def pause(self, after: int = 0) -> None:
        if self.process and after:
            self.process.set_trap(after, self.pause)
        elif self.process:
            self._world.history.say(Voice.HOST, self._source, "is paused")
            self.process.pause()
            self._world.troubles.begin(self._host, self._service.absence)

    def resume(self) -> None:
        if self.process:
            self.process.resume()
            self._world.troubles.end(self._host, self._service.absence)

    def lose_power(self) -> None:
        if self.process:
            self.process.kill()
        self.process, self.daemon, self._wanted, self._when_stopped = None, None, False, []
        self._launches += 1
        self._world.troubles.end(self._host, self._service.absence)

    def _launch(self, number: int) -> None:
        if number != self._launches or self.process:
            return
        process = self.process = self._spawn(self._source)
        self._world.troubles.end(self._host, self._service.absence)

        async def main() -> int:
            self.daemon = self._service.make(process)
            return await self.daemon.run()

        process.run(main(), lambda status: self._exited(process, status))

    def _signal(self, process: SimProcess, handle: Callable[[Supervised], None]) -> None:
        process.call_soon(lambda: handle(self.daemon) if self.daemon and process.alive else None)
        self.resume()  # systemd follows its signal with SIGCONT.
        if self._service.stop_timeout is not None:
            self._world.scheduler.after(self._service.stop_timeout, self._stop_timed_out, process)

    def _stop_timed_out(self, process: SimProcess) -> None:
        if process is self.process:
            self.kill()

    def _exited(self, process: SimProcess, status: int) -> None:
        if process is self.process:
            self._world.history.say(Voice.HOST if status else Voice.DETAIL, self._source, f"exits with status {status}")
            self._ended()

    def _ended(self) -> None:
        self.process = self.daemon = None
        self._service.on_end()
        self._world.troubles.begin(self._host, self._service.absence)
        waiting, self._when_stopped = self._when_stopped, []
        if self._wanted:
            self.start()
        for then in waiting:
            then()
