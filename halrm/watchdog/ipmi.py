"""ipmi_watchdog, which is older than the kernel's watchdog core.

It has magic close without saying so, has no entry in /sys/class/watchdog, and is set up by its module's parameters.
"""

from halrm.watchdog.diagnose import read_text

IDENTITY = "IPMI"
PARAMETERS = "/sys/module/ipmi_watchdog/parameters"
FENCING_ACTIONS = ("reset", "power_cycle", "power_off")


def parameter(name: str) -> str:
    return read_text(f"{PARAMETERS}/{name}")


def nowayout() -> bool:
    return parameter("nowayout") in ("Y", "1")


def unsafe_action(action: str) -> str | None:
    if not action:
        return f"is ipmi_watchdog, but {PARAMETERS}/action cannot be read, so it may reset nothing; mount /sys"
    if action not in FENCING_ACTIONS:
        return f"is ipmi_watchdog with action={action}, which resets nothing; {_advice('action', 'reset')}"
    return None


def unsafe_pretimeout(pretimeout: str, timeout: int) -> str | None:
    """A BMC rejects a timeout that is shorter than the pretimeout, and the driver does not pass that on."""
    if pretimeout.isdecimal() and int(pretimeout) >= timeout:
        return (
            f"is ipmi_watchdog with pretimeout={pretimeout}, which leaves no room for a timeout of {timeout} s; "
            f"raise watchdog.timeout, or {_advice('pretimeout', '0')}"
        )
    return None


def _advice(name: str, value: str) -> str:
    return f"set {name}={value} for that module in /etc/modprobe.d, and run: echo {value} > {PARAMETERS}/{name}"
