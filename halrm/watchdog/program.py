"""halrm-watchdog: holds the watchdog, and lets it reset the host when halrm's deadline passes."""

import argparse
import ctypes
import os
import resource
import select
import signal
import sys
import threading
import time
from contextlib import suppress

from halrm.watchdog import last_good
from halrm.watchdog.command import ResetCommand
from halrm.watchdog.config import BadConfig, DaemonConfig, find, is_one_of_two
from halrm.watchdog.device import KernelDevice
from halrm.watchdog.feeder import Feeder
from halrm.watchdog.log import PROGRAM, WatchdogLog
from halrm.watchdog.memory import DeadlineFiles, read_saved
from halrm.watchdog.run_dir import LOOK, PidFile, keep_whole
from halrm.watchdog.server import Server

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def run() -> int:
    path = find(_parse_arguments().config)
    threading.stack_size(256 * 1024)
    logger = WatchdogLog()
    try:
        config, complaint = last_good.choose(path)
        if is_one_of_two(path) and not _may_have_a_deadline(config):
            return _idle(logger)
        return _run(config, complaint, logger)
    except BadConfig as error:
        logger.log("error", str(error))
        return 2
    except Exception as error:
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        logger.log("error", f"Internal error at {place.filename}:{place.lineno}: {error!r}. Please report it.")
        return 1
    finally:
        logger.flush()


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        description="Hold the watchdog, and let it reset this host if halrm can no longer keep its promise.",
        epilog="SIGTERM stops it as soon as no deadline is set. SIGUSR2 stops it at once, for a restart.",
        # The width is fixed, because measuring the terminal would load three compressors.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=79),
    )
    parser.add_argument("--config", metavar="FILE", help="default: $HACRM_CONFIG, else /etc/hacrm/node.toml")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    arguments = parser.parse_args()
    if arguments.version:
        from importlib.metadata import version

        print(PROGRAM, version("hacrm"))
        sys.exit(0)
    return arguments


def _may_have_a_deadline(config: DaemonConfig) -> bool:
    """A promise that was made before [two_hosts] came into node.toml must still be kept."""
    try:
        return read_saved(config.run_dir) is not None
    except (OSError, ValueError):
        return True


def _idle(logger: WatchdogLog) -> int:
    """Opens no device. It stays, because systemd would restart it, and a restart is all that a later use needs."""
    signals = _catch_signals()
    logger.announce("idle: two hosts with no witness use no watchdog")
    select.select([signals], [], [])
    return 0


def _run(config: DaemonConfig, complaint: str, logger: WatchdogLog) -> int:
    if complaint:
        logger.log("error", f"{complaint}.")
    signals = _catch_signals()
    memory = DeadlineFiles(config, _now, logger.log)
    pid_file = PidFile(config.run_dir, PROGRAM)
    try:
        if not pid_file.claim():
            logger.log("error", f"Another {PROGRAM} is already running with run_dir {config.run_dir}.")
            return 1
        command = ResetCommand(on_launch=memory.host_goes_down)
        feeder = Feeder(config.settings, _now, KernelDevice(logger.log), command, memory, logger.log)
        server = Server(config.run_dir, feeder)
    except OSError as error:
        logger.log(
            "error", f"Cannot use {config.run_dir} ({error.strerror}). Run as root, or set run_dir in node.toml."
        )
        return 1
    memory.meanwhile = feeder.tick
    feeder.tick()
    parts = {"the lock file": pid_file.restore, "the deadline": memory.restore, "the socket": server.restore}
    keep_whole(config.run_dir, parts, logger.log)
    copier = threading.Thread(target=last_good.remember, args=(config, logger.log), daemon=True)
    copier.start()
    if not _lock_memory() and not config.settings.reset_command:
        logger.log("warning", "Memory cannot be locked, so swapping could cause a reset. Set LimitMEMLOCK=infinity.")
    memory.settle(0.1)
    copier.join(0.1)
    _serve(feeder, server, signals, logger, complaint)
    memory.settle(0.125)
    return 0


def _serve(feeder: Feeder, server: Server, signals: int, logger: WatchdogLog, complaint: str) -> None:
    stopping = False
    while not (stopping and feeder.stop()):
        wake_at = feeder.tick()
        logger.announce(f"{feeder.status}; {complaint}" if complaint else feeder.status)
        server.serve(max(0.0, min(wake_at - _now(), LOOK)), signals)
        try:
            caught = os.read(signals, 64)
        except BlockingIOError:
            continue
        stopping = True
        if feeder.armed and signal.SIGUSR2 in caught:
            logger.log("info", "Leaving the deadline to the next halrm-watchdog.")
            feeder.abandon()
            return
        if feeder.armed:
            logger.log("warning", "Resources run here, so halrm-watchdog stays until halrm releases it. Stop halrm.")


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _catch_signals() -> int:
    """Returns a pipe that gets the number of each signal that tells the daemon to stop."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it were ignored, reset_command's status would be lost.
    return reader


def _lock_memory() -> bool:
    unlimited = (resource.RLIM_INFINITY, resource.RLIM_INFINITY)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, unlimited)
    # Under a limit, locking future pages would turn an allocation into a crash.
    future = _MCL_FUTURE if resource.getrlimit(resource.RLIMIT_MEMLOCK) == unlimited else 0
    return bool(ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_ONFAULT | future) == 0)
