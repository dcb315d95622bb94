"""The life of a daemon's process: arguments, config, the pid file, signals and the exit."""

import argparse
import asyncio
import ctypes
import dataclasses
import fcntl
import gc
import logging
import os
import signal
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, NoReturn

from hacore import __version__
from hacore.config.mistakes import InvalidConfig
from hacore.config.node import NodeConfig
from hacore.config.node_reader import load_node
from hacore.host import network
from hacore.host.logging import QueuedLog, sink_for
from hacore.host.machine import LinuxMachine
from hacore.host.real import open_host
from hacore.host.seams import Host, Log
from hacore.records.events import Event, Level

CLAIM_WAIT = 0.5  # a predecessor that was just killed may take a moment to go
CLOSE_WAIT = 1.0
_M_MMAP_THRESHOLD = -3
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2, signal.SIGHUP)


class Service(NamedTuple):
    run: Callable[[], Awaitable[int]]
    on_signal: Mapping[signal.Signals, Callable[[], None]]


class CannotStart(Exception):
    """The text is for the operator."""


def run_service(program: str, description: str, build: Callable[[Host], Service]) -> NoReturn:
    path = _parse_arguments(program, description).config
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # held back until the daemon can act on them
    _spare_the_heap()
    log = QueuedLog(sink_for(program))
    logging.basicConfig(handlers=[_LibraryLog(log)], level=logging.WARNING)
    logging.captureWarnings(True)
    status = 1
    try:
        config = load_node(path)
        _claim(program, config.run_dir)
        status = asyncio.new_event_loop().run_until_complete(_serve(config, program, log, build))
    except InvalidConfig as invalid:
        for mistake in invalid.mistakes:
            log(Event("bad-config", str(mistake), level=Level.ERROR))
        status = 2
    except CannotStart as error:
        log(Event("cannot-start", str(error), level=Level.ERROR))
    except BaseException as error:
        log(Event("internal-error", f"Internal error: {describe(error)}. Please report it.", level=Level.ERROR))
    log.close()
    os._exit(status)  # an orderly exit would wait for tasks and threads, which may be stuck on a dead mount


def describe(error: BaseException) -> str:
    """The exception and where it was raised, on one line."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = [f"{'/'.join(frame.filename.split('/')[-2:])}:{frame.lineno} ({frame.name})" for frame in frames]
    return f"{type(error).__name__}: {error}" + (f", at {' from '.join(reversed(places))}" if places else "")


def _spare_the_heap() -> None:
    """asyncio takes 256 KiB for each read. glibc would learn to cut that from the heap, which then fragments."""
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)


def _parse_arguments(program: str, description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--config", metavar="FILE", help="default: $HACRM_CONFIG, else /etc/hacrm/node.toml")
    parser.add_argument("--version", action="version", version=f"{program} {__version__}")
    return parser.parse_args()


def _claim(program: str, run_dir: str) -> None:
    """The lock lasts as long as the process, and no child inherits it."""
    try:
        os.makedirs(run_dir, 0o755, exist_ok=True)
        fd = os.open(os.path.join(run_dir, f"{program}.pid"), os.O_RDWR | os.O_CREAT, 0o600)
        give_up = time.monotonic() + CLAIM_WAIT
        while not _try_lock(fd):
            if time.monotonic() > give_up:
                pid = os.read(fd, 20).decode(errors="replace").strip()
                raise CannotStart(f"Another {program} (process {pid}) is already running with run_dir {run_dir}.")
            time.sleep(0.02)
    except OSError as error:
        raise CannotStart(
            f"Cannot use {run_dir} ({error.strerror}). Run as root, or set run_dir in node.toml."
        ) from error
    with suppress(OSError):
        os.ftruncate(fd, os.write(fd, b"%d\n" % os.getpid()))


def _try_lock(fd: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


async def _serve(config: NodeConfig, program: str, log: Log, build: Callable[[Host], Service]) -> int:
    _warn_of_plain_text(config, log)
    status = 1
    try:
        async with asyncio.timeout(None) as closing, open_host(config, program, log) as host:
            service = build(await _equip(host))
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


async def _equip(host: Host) -> Host:
    """Add what only a daemon needs."""
    machine = host.machine
    if isinstance(machine, LinuxMachine):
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
    """Left alone, asyncio and the libraries would write tracebacks to stderr, and could block on it."""

    def __init__(self, log: Log) -> None:
        super().__init__()
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        text = f"{record.name}: " + record.getMessage().partition("\n")[0]
        if record.exc_info and record.exc_info[1]:
            text += f": {describe(record.exc_info[1])}"
        self._log(Event("library", text, level=Level.ERROR if record.levelno >= logging.ERROR else Level.WARNING))
