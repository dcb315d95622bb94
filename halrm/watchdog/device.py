"""A Linux watchdog device."""

import errno
import fcntl
import math
import os
import stat
import struct
from contextlib import suppress

from halrm.watchdog import diagnose, ipmi
from halrm.watchdog.seams import Log, NoWatchdog

CARDRESET = 0x20
MAGICCLOSE = 0x100
ALARMONLY = 0x400
LONGEST = 120  # A device whose shortest timeout is longer than this is of no use.
_SOFTDOG = "Software Watchdog"
_DISABLE, _ENABLE = 1, 2
_INFO = struct.Struct("II32s")
_INT = struct.Struct("i")


def ioctl_number(machine: str, number: int, size: int, *, writes: bool = False) -> int:
    other_layout = machine.startswith(("ppc", "powerpc", "mips", "sparc", "alpha", "parisc"))
    reads = 0x4000_0000 if other_layout else 0x8000_0000
    return (0xC000_0000 if writes else reads) | size << 16 | ord("W") << 8 | number


_MACHINE = os.uname().machine
_GET_SUPPORT = ioctl_number(_MACHINE, 0, _INFO.size)
_GET_BOOT_STATUS = ioctl_number(_MACHINE, 2, _INT.size)
_SET_OPTIONS = ioctl_number(_MACHINE, 4, _INT.size)
_SET_TIMEOUT = ioctl_number(_MACHINE, 6, _INT.size, writes=True)
_GET_TIMEOUT = ioctl_number(_MACHINE, 7, _INT.size)


def unsafe(identity: str, flags: int, *, nowayout: bool, soft_noboot: bool) -> str | None:
    """Returns why a device cannot be relied on to reset the host, or None if it can."""
    if flags & ALARMONLY:
        return f"({identity}) only raises an alarm, and resets nothing; set watchdog.device to another, or use softdog"
    if not flags & MAGICCLOSE and not nowayout:
        return (
            f"({identity}) has no magic close, so a crash of halrm-watchdog would disarm it; "
            "set watchdog.device to another, or use softdog"
        )
    if soft_noboot:
        return (
            "is softdog with soft_noboot=1, which resets nothing; remove that option from /etc/modprobe.d or the "
            "kernel's command line, then run: rmmod softdog && modprobe softdog"
        )
    return None


class KernelDevice:
    """The real watchdog device, with what has been found out about it since it was opened.

    The descriptor is a bare number, because a file object would close it when it is collected, and a close is a ping.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        self._path = ""
        self._fd = -1
        self._identity: str | None = None  # It is None until the device has answered as a watchdog.
        self._nowayout = False
        self._soft_noboot = False
        self._stopped = False
        self._caused_boot = False

    def open(self, path: str) -> None:
        self._path, self._identity, self._nowayout, self._stopped = path, None, False, False
        try:
            if not stat.S_ISCHR(os.stat(path).st_mode):
                raise NoWatchdog(self._not_a_watchdog())
            self._fd = os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError as error:
            raise NoWatchdog(diagnose.cannot_open(path, error)) from error

    def validate(self) -> None:
        try:
            flags, _, name = _INFO.unpack(fcntl.ioctl(self._fd, _GET_SUPPORT, bytes(_INFO.size)))
        except OSError as error:
            if os.fstat(self._fd).st_rdev != diagnose.LEGACY:
                raise NoWatchdog(self._not_a_watchdog()) from error
            self._identity = ""  # It is a watchdog all the same, and opening it has started it.
            raise NoWatchdog(f"{self._path} does not tell what it is; set watchdog.device to another") from error
        identity = name.partition(b"\0")[0].decode(errors="replace")
        if self._identity is None:  # This is slow to find out, and cannot change while the device is open.
            self._soft_noboot = identity == _SOFTDOG and diagnose.soft_noboot()
        self._identity = identity
        if identity == ipmi.IDENTITY:
            self._nowayout, problem = ipmi.nowayout(), ipmi.unsafe_action(ipmi.parameter("action"))
        else:
            self._nowayout = diagnose.nowayout(os.fstat(self._fd).st_rdev)
            problem = unsafe(identity, flags, nowayout=self._nowayout, soft_noboot=self._soft_noboot)
        if problem:
            raise NoWatchdog(f"{self._path} {problem}")
        with suppress(OSError):
            self._caused_boot = bool(self._ask(_GET_BOOT_STATUS) & CARDRESET)

    def set_timeout(self, seconds: float) -> float:
        wanted = math.ceil(seconds)
        if self._identity == ipmi.IDENTITY and (
            problem := ipmi.unsafe_pretimeout(ipmi.parameter("pretimeout"), wanted)
        ):
            raise NoWatchdog(f"{self._path} {problem}")
        try:
            # Some drivers refuse a timeout below their shortest, where others round it up. A refusal is not a ping.
            timeout = self._set_first_of(range(wanted, max(wanted, LONGEST) + 1)) or self._ask(_GET_TIMEOUT)
        except OSError:
            timeout = 0
        if timeout <= 0:
            raise NoWatchdog(f"{self._path} does not tell its timeout; set watchdog.device to another, or use softdog")
        return float(timeout)

    def start(self) -> None:
        try:
            self._ask(_SET_OPTIONS, _ENABLE)
        except OSError as error:
            if self._stopped:  # Otherwise opening it has started it, and an old driver need not know this request.
                raise NoWatchdog(f"{self._path} cannot be started ({error.strerror}); see the kernel's log") from error
        self._stopped = False

    def stop(self) -> bool:
        if self._identity is None:
            return True
        if self._nowayout:  # This is checked here, because ipmi_watchdog would stop in spite of nowayout.
            return False
        try:
            self._ask(_SET_OPTIONS, _DISABLE)
        except OSError:
            return False
        self._stopped = True
        return True

    def ping(self) -> None:
        try:
            os.write(self._fd, b"\0")
        except OSError as error:
            raise NoWatchdog(f"{self._path} cannot be fed ({error.strerror}); see the kernel's log") from error

    def disarm(self) -> None:
        if self._nowayout:
            self._put_off()
        with suppress(OSError):
            if self._identity is not None:
                os.write(self._fd, b"V")
        with suppress(OSError):
            os.close(self._fd)
        self._fd = -1

    def caused_boot(self) -> bool:
        return self._caused_boot

    def _put_off(self) -> None:
        """A device that cannot be stopped gets its longest timeout, so that a shutdown or an upgrade can finish."""
        timeout = self._set_first_of(range(3600, 0, -1))
        when = f"in {timeout} s" if timeout else "soon"
        self._log("warning", f"{self._path} has nowayout: it resets the host {when} unless halrm-watchdog runs again.")

    def _set_first_of(self, timeouts: range) -> int | None:
        for seconds in timeouts:
            try:
                return self._ask(_SET_TIMEOUT, seconds)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    break
        return None

    def _ask(self, request: int, value: int = 0) -> int:
        return int(_INT.unpack(fcntl.ioctl(self._fd, request, _INT.pack(value)))[0])

    def _not_a_watchdog(self) -> str:
        return f"{self._path} is not a watchdog device; correct watchdog.device in node.toml"
