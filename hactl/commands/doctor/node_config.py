"""Checks whether the daemons run with what node.toml says."""

from hacore.config.last_good import LastGood
from hacore.config.node import NodeConfig
from hacore.config.node_reader import node_path
from hacore.host.files import DiskFiles
from hacore.host.machine import boot_id
from hactl.commands.doctor.finding import CheckResult, problem, warning


def node_config(given: str | None) -> tuple[NodeConfig, list[CheckResult]]:
    """Returns the config that a restarted halrm would use, so that the other checks can run. Raises InvalidConfig."""
    path = node_path(given)
    copies = {program: LastGood(DiskFiles(), path, program, boot_id()) for program in ("halrm", "hacrm")}
    config, complaints = copies["halrm"].choose()
    if complaints:
        fix = "Mend it, run `hactl check`, and restart the daemons. Until then they use the last good node.toml."
        return config, [problem(complaint, fix) for complaint in complaints]
    return config, [
        warning(
            f"{program} last started with other settings than {path} has now.", f"Run `systemctl restart {program}`."
        )
        for program, copy in copies.items()
        if copy.recall() not in (None, config)
    ]
