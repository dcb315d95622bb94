"""The life of a daemon's process: arguments, config, the pid file, signals and the exit."""

import argparse
import asyncio
import ctypes
import dataclasses
import gc
import logging
import os
import signal
import threading
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn

from hacore import __version__
from hacore.config.last_good import ChosenConfig, LastGood
from hacore.config.mistakes import InvalidConfig
from hacore.config.node import NodeConfig
from hacore.config.node_reader import node_path
from hacore.host import network, privacy
from hacore.host.files import DiskFiles
from hacore.host.logging import QueuedLog, sink_for
from hacore.host.machine import LinuxMachine, boot_id
from hacore.host.pid_file import CannotStart, claim
from hacore.host.real import open_host
from hacore.host.seams import Host, Log
from hacore.records.events import INTERNAL_ERROR, Event, Level

DISK_WAIT = 0.5
CLOSE_WAIT = 1.0
_M_MMAP_THRESHOLD = -3
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2, signal.SIGHUP)


class Service(NamedTuple):
    """A daemon as `run_service` sees it: a coroutine that returns the exit status, and its signal handlers."""

    run: Callable[[], Awaitable[int]]
    on_signal: Mapping[signal.Signals, Callable[[], None]]


def run_service(program: str, description: str, build: Callable[[Host], Service]) -> NoReturn:
    path = _parse_arguments(program, description).config
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # held back until the daemon can act on them
    _avoid_heap_fragmentation()
    log = QueuedLog(sink_for(program))
    logging.basicConfig(handlers=[_LibraryLog(log)], level=logging.WARNING)
    logging.captureWarnings(True)
    status = 1
    try:
        choice = _configure(program, node_path(path), log)
        status = asyncio.new_event_loop().run_until_complete(_serve(choice, program, log, build))
    except InvalidConfig as invalid:
        for mistake in invalid.mistakes:
            log(Event("bad-config", str(mistake), level=Level.ERROR))
        status = 2
    except CannotStart as error:
        log(Event("cannot-start", str(error), level=Level.ERROR))
    except BaseException as error:
        log(Event(INTERNAL_ERROR, f"Internal error: {describe(error)}. Please report it.", level=Level.ERROR))
    log.close()
    os._exit(status)  # an orderly exit would wait for tasks and threads, which may be stuck on a dead mount


def describe(error: BaseException) -> str:
    """Returns the exception and where it was raised, on one line."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = [f"{'/'.join(frame.filename.split('/')[-2:])}:{frame.lineno} ({frame.name})" for frame in frames]
    return f"{type(error).__name__}: {error}" + (f", at {' from '.join(reversed(places))}" if places else "")


def _avoid_heap_fragmentation() -> None:
    """Keeps asyncio's 256 KiB read buffers off the heap. glibc would otherwise move them there, and fragment it."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)


def _parse_arguments(program: str, description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--config", metavar="FILE", help="default: $HACRM_CONFIG, else /etc/hacrm/node.toml")
    parser.add_argument("--version", action="version", version=f"{program} {__version__}")
    return parser.parse_args()


def _configure(program: str, path: str, log: Log) -> ChosenConfig:
    """Chooses the node config, claims the pid file, and makes the daemon's files private.

    After a bad edit it uses the last good config, because a daemon that exited would leave the running resources to the
    watchdog.
    """
    last_good = LastGood(DiskFiles(), path, program, boot_id())
    choice = last_good.choose()
    config = choice.config
    claim(program, config.run_dir)
    for complaint in choice.complaints:
        text = f"Carrying on with the last good node.toml until {program} is restarted: {complaint}"
        log(Event("bad-config", text, node=config.name, level=Level.ERROR))

    def write() -> None:
        try:
            last_good.remember(config)
        except OSError as error:
            text = f"No copy of node.toml is kept, so run `hactl check` before a restart: {error}"
            log(Event("bad-config", text, node=config.name, level=Level.WARNING))
        privacy.make_private(privacy.daemons_files(config))
        if text := privacy.close_config_files(config):
            log(Event("file-modes", text, node=config.name))

    writer = threading.Thread(target=write, daemon=True)  # a slow disk must not hold up a restart
    writer.start()
    writer.join(DISK_WAIT)
    return choice


async def _serve(choice: ChosenConfig, program: str, log: Log, build: Callable[[Host], Service]) -> int:
    config = choice.config
    _warn_of_plain_text(config, log)
    status = 1
    try:
        async with asyncio.timeout(None) as closing, open_host(config, program, log) as host:
            service = build(await _for_daemon(host, choice))
            gc.freeze()  # a collection then skips the code, and no longer stalls a failover for milliseconds
            loop = asyncio.get_running_loop()
            for number in _SIGNALS:
                loop.add_signal_handler(number, service.on_signal.get(number, lambda: None))
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            try:
                status = await service.run()
            finally:
                closing.reschedule(loop.time() + CLOSE_WAIT)
    except TimeoutError:
        if not closing.expired():
            raise
    return status


async def _for_daemon(host: Host, choice: ChosenConfig) -> Host:
    """Returns the host with what only a daemon needs: the store's addresses resolved, and the peer channel."""
    machine = host.machine
    if isinstance(machine, LinuxMachine):
        if choice.complaints:
            machine.caveat = f"runs with the last good node.toml: {choice.complaints[0]}"
        await machine.look_up_store()
    if host.config.peers is None:
        return host
    from hacore.host.peers import UdpPeers

    return dataclasses.replace(host, peers=UdpPeers(host.config.cluster, host.config.peers, host.files, host.log))


def _warn_of_plain_text(config: NodeConfig, log: Log) -> None:
    if endpoints := network.unprotected(config.store.endpoints):
        text = (
            f"The store is reached without TLS ({', '.join(endpoints)}). Whoever can write to it is root on every "
            "host: use https endpoints, with store.ca, store.cert and store.key."
        )
        log(Event("insecure-store", text, node=config.name, level=Level.WARNING))


class _LibraryLog(logging.Handler):
    """Passes Python's logging to our log. Otherwise libraries would write to stderr, and could block on it."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        text = f"{record.name}: " + record.getMessage().partition("\n")[0]
        if record.exc_info and record.exc_info[1]:
            text += f": {describe(record.exc_info[1])}"
        self._log(Event("library", text, level=Level.ERROR if record.levelno >= logging.ERROR else Level.WARNING))
