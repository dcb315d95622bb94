"""How an OCF resource agent is called, and what its answers mean (API 1.1)."""

import os
import re
from enum import IntEnum

from hacore.config.model import CHECK_LEVEL, Ocf
from hacore.config.replicas import configured_name
from halrm.agents.linux.command import CommandResult
from halrm.agents.linux.pidfd import ending_of


class OcfExit(IntEnum):
    SUCCESS = 0
    FAILED = 1
    WRONG_PARAMETER = 2
    NOT_IMPLEMENTED = 3
    NO_PERMISSION = 4
    NOT_INSTALLED = 5
    NOT_CONFIGURED = 6
    NOT_RUNNING = 7
    PROMOTED = 8
    FAILED_PROMOTED = 9
    DEGRADED = 190
    DEGRADED_PROMOTED = 191


PROMOTED = (OcfExit.PROMOTED, OcfExit.DEGRADED_PROMOTED)
UNPROMOTED = (OcfExit.SUCCESS, OcfExit.DEGRADED)
ACTIVE = (*UNPROMOTED, *PROMOTED)
MISCONFIGURED = (OcfExit.WRONG_PARAMETER, OcfExit.NO_PERMISSION, OcfExit.NOT_INSTALLED, OcfExit.NOT_CONFIGURED)

# Agents count in whole seconds. Told of less than two, Filesystem with fast_stop=no fails without trying to unmount.
LEAST_STOP_TIMEOUT = 2.0

FEATURE_SET = "3.16.1"  # Agents choose by this how to call Pacemaker's tools. It is that of Pacemaker 2.1.5.

_OUR_AGENTS = os.path.join(os.path.dirname(__file__), "shipped")
_REASON = re.compile(r"^ocf-exit-reason:(.*)$", re.MULTILINE)


def root() -> str:
    return os.environ.get("OCF_ROOT", "/usr/lib/ocf")


def path_of(agent: str) -> str:
    provider, _, kind = agent.partition(":")
    return f"{_OUR_AGENTS}/{kind}" if provider == "hacrm" else f"{root()}/resource.d/{provider}/{kind}"


def installed(agent: str) -> bool:
    return os.path.isfile(path_of(agent)) and os.access(path_of(agent), os.X_OK)


def environment(name: str, how: Ocf, timeout: float, interval: float = 0.0) -> dict[str, str]:
    """Returns the variables that an agent is called with. An agent takes a monitor with no interval for a probe."""
    provider, _, kind = how.agent.partition(":")
    return {f"OCF_RESKEY_{key}": value for key, value in how.params.items() if key != CHECK_LEVEL} | {
        # Agents in Perl log every step unless this is 0.
        "HA_debug": os.environ.get("HA_debug", "0"),  # noqa: SIM112
        "OCF_ROOT": root(),
        "OCF_RA_VERSION_MAJOR": "1",
        "OCF_RA_VERSION_MINOR": "1",
        "OCF_RESOURCE_INSTANCE": configured_name(name).replace("/", "."),  # Agents make file names of it.
        "OCF_RESOURCE_PROVIDER": provider,
        "OCF_RESOURCE_TYPE": kind,
        "OCF_RESKEY_crm_feature_set": FEATURE_SET,
        "OCF_RESKEY_CRM_meta_timeout": str(round(timeout * 1000)),
        "OCF_RESKEY_CRM_meta_interval": str(round(interval * 1000)),
    }


def explain(how: Ocf, action: str, outcome: CommandResult) -> str:
    reasons = _REASON.findall(outcome.err)
    reason = reasons[-1].strip()[:300] if reasons else outcome.last_words
    meaning = next((f" ({code.name.lower().replace('_', ' ')})" for code in OcfExit if code == outcome.status), "")
    return f"{how.agent} {action} {ending_of(outcome.status)}{meaning}" + (f": {reason}" if reason else "")
