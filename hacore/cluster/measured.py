"""The metrics that nodes measure for autoscaling. Any other is published from outside."""

from hacore.config.model import Autoscale, Ip, Resource, Vm

TRAFFIC = ("net_rx", "net_tx")
MEASURED = ("cpu", "memory", *TRAFFIC)


def is_measured(member: Resource, rule: Autoscale) -> bool:
    """Returns whether the member counts towards the rule's metric.

    An address has no CPU use, and a process has no measured traffic. They are left out, and not counted as zero.
    """
    if rule.metric not in MEASURED or rule.member not in (None, member.name.rpartition("/")[2]):
        return False
    return isinstance(member.run, Ip | Vm) if rule.metric in TRAFFIC else not isinstance(member.run, Ip)
