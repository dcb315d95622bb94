"""What the kernel tells about a watchdog device without its being opened."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress

LEGACY = os.makedev(10, 130)  # This is /dev/watchdog, a second name for watchdog0.
_CLASS = "/sys/class/watchdog"


def cannot_open(path: str, error: OSError) -> str:
    if error.errno == errno.EBUSY:
        return _busy(path)
    if error.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return (
            f"there is no watchdog at {path}; load the driver of this host's hardware, or else run: "
            "modprobe softdog. To load it at boot, run systemctl edit halrm-watchdog, "
            "and add ExecStartPre=-modprobe softdog under [Service]"
        )
    if error.errno in (errno.EACCES, errno.EPERM):
        return f"halrm-watchdog may not open {path}; run it as root, or in a container set watchdog.reset_command"
    return f"{path} cannot be opened ({error.strerror}); check watchdog.device in node.toml"


def nowayout(number: int) -> bool:
    return read_text(f"{_sysfs(number)}/nowayout") == "1"


def soft_noboot() -> bool:
    """Tells whether softdog was loaded with `soft_noboot`, as far as that can be found out.

    softdog hides this parameter from sysfs. It logs it when it is loaded, but the kernel's log may have wrapped.
    """
    return asks_for_noboot(_kernel_log(), read_text("/proc/cmdline"), _module_options())


def asks_for_noboot(kernel_log: str, command_line: str, module_options: str) -> bool:
    settings = (
        re.findall(r"softdog: initialized\. soft_noboot=(\S+)", kernel_log)
        or re.findall(r"\bsoftdog\.soft[_-]noboot=(\S+)", command_line)
        or re.findall(r"(?m)^\s*options\s+softdog\s.*\bsoft[_-]noboot=(\S+)", module_options.replace("\\\n", ""))
    )
    return bool(settings) and not re.fullmatch(r"(0x)?0+", settings[-1])


def _busy(path: str) -> str:
    pid = _holder(path)
    if pid is None:
        return f"{path} is busy; stop the program that holds it (one outside this container?), or use another device"
    name = read_text(f"/proc/{pid}/comm")
    if pid == 1 and name == "systemd":
        return (
            f"{path} is held by systemd; set RuntimeWatchdogSec=0 in /etc/systemd/system.conf (and its drop-ins), "
            "then run: systemctl daemon-reexec"
        )
    return f"{path} is held by {name} (process {pid}); stop and disable that, or set watchdog.device to another"


def _holder(path: str) -> int | None:
    try:
        wanted = _sysfs(os.stat(path).st_rdev)
    except OSError:
        return None
    for pid in filter(str.isdigit, _names("/proc")):
        for fd in _names(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{fd}"
            with suppress(OSError):
                # The name is looked at first: stat could hang on a file of a dead mount.
                if os.readlink(link).startswith("/dev/") and _sysfs(os.stat(link).st_rdev) == wanted:
                    return int(pid)
    return None


def _sysfs(number: int) -> str:
    if number == LEGACY and os.path.exists(f"{_CLASS}/watchdog0"):
        return "/sys/dev/char/" + read_text(f"{_CLASS}/watchdog0/dev")
    return f"/sys/dev/char/{os.major(number)}:{os.minor(number)}"


def _kernel_log() -> str:
    return "".join(record for record in _kernel_records() if "softdog" in record)


def _kernel_records() -> Iterator[str]:
    with suppress(OSError):
        fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        try:
            while record := os.read(fd, 8192):
                yield record.decode(errors="replace")
        finally:
            os.close(fd)


def _module_options() -> str:
    folders = ("/usr/lib/modprobe.d", "/usr/local/lib/modprobe.d", "/run/modprobe.d", "/etc/modprobe.d")
    return "\n".join(
        read_text(f"{folder}/{name}") for folder in folders for name in _names(folder) if name.endswith(".conf")
    )


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def read_text(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
