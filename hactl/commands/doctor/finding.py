"""What a check says."""

from enum import StrEnum

from hacore.frozen import Frozen


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"  # This is worth knowing, but a failover still works.
    PROBLEM = "problem"  # A failover would not work, or would not be safe.


class CheckResult(Frozen, frozen=True):
    """One thing that a check has found, and how to mend it."""

    severity: Severity
    text: str
    fix: str = ""


def fine(text: str) -> CheckResult:
    return CheckResult(Severity.OK, text)


def warning(text: str, fix: str) -> CheckResult:
    return CheckResult(Severity.WARNING, text, fix)


def problem(text: str, fix: str) -> CheckResult:
    return CheckResult(Severity.PROBLEM, text, fix)
