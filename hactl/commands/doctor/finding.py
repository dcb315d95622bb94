"""What a check says."""

from enum import StrEnum

from hacore.frozen import Frozen


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"  # worth knowing; a failover still works
    PROBLEM = "problem"  # a failover would not work, or would not be safe


class CheckResult(Frozen, frozen=True):
    severity: Severity
    text: str
    fix: str = ""


def fine(text: str) -> CheckResult:
    return CheckResult(Severity.OK, text)


def warning(text: str, fix: str) -> CheckResult:
    return CheckResult(Severity.WARNING, text, fix)


def problem(text: str, fix: str) -> CheckResult:
    return CheckResult(Severity.PROBLEM, text, fix)
