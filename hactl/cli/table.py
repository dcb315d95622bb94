"""Lists every command, in the order of `hactl --help`. A command's module is imported only when it is run."""

from typing import NamedTuple


class Row(NamedTuple):
    """One command's place in the help, and where its function is."""

    section: str
    target: str  # This has the form MODULE:ATTRIBUTE.
    summary: str


LOOK = "See what is going on"
ACT = "Act on resources"
WORK = "Nodes and planned work"
CONFIG = "Configure"
SETUP = "Set up and try out"

# A name of two words is a command in a family, as in `hactl node fence`.
COMMANDS = {
    "status": Row(LOOK, "hactl.commands.status:status", "Show nodes and resources, and why they are as they are."),
    "events": Row(LOOK, "hactl.commands.events:events", "Show what happened, and why."),
    "rules": Row(LOOK, "hactl.commands.placement.rules:rules", "Show which rules are kept."),
    "explain": Row(LOOK, "hactl.commands.placement.explain:explain", "Say why a resource is where it is."),
    "plan": Row(LOOK, "hactl.commands.placement.plan:plan", "Show what an edit, a failure or a drain would do."),
    "snapshot": Row(LOOK, "hactl.commands.placement.snapshot:snapshot", "Print the cluster as a scenario file."),
    "doctor": Row(LOOK, "hactl.commands.doctor.command:doctor", "Find what would stop a failover."),
    "start": Row(ACT, "hactl.commands.resources:start", "Start resources, or manage ignored ones again."),
    "stop": Row(ACT, "hactl.commands.resources:stop", "Stop resources, and keep them stopped."),
    "restart": Row(ACT, "hactl.commands.resources:restart", "Stop resources, and start them again in place."),
    "move": Row(ACT, "hactl.commands.resources:move", "Move a resource to another node."),
    "promote": Row(ACT, "hactl.commands.resources:promote", "Make a replica the primary."),
    "reinit": Row(ACT, "hactl.commands.reinit:reinit", "Clone a PostgreSQL replica anew, and keep its old data."),
    "scale": Row(ACT, "hactl.commands.scale:scale", "Set how many instances a group has."),
    "ignore": Row(ACT, "hactl.commands.resources:ignore", "Leave resources alone, as they are."),
    "clear": Row(ACT, "hactl.commands.resources:clear", "Forget resources' failures, and try again."),
    "forget": Row(ACT, "hactl.commands.removal:forget", "Force the removal of a resource that will not stop."),
    "node maintenance": Row(WORK, "hactl.commands.node:maintenance", "Drain a node, or bring it back."),
    "node set": Row(WORK, "hactl.commands.attributes:set_", "Give a node attributes, which rules see as labels."),
    "node unset": Row(WORK, "hactl.commands.attributes:unset", "Remove attributes from a node."),
    "node fence": Row(WORK, "hactl.commands.node:fence", "Cut a node's power with its fence device."),
    "node confirm-off": Row(WORK, "hactl.commands.node:confirm_off", "Vouch that a silent node is powered off."),
    "node remove": Row(WORK, "hactl.commands.removal:remove", "Take a node or a witness out of the cluster."),
    "disarm": Row(WORK, "hactl.commands.cluster:disarm", "Release every watchdog, to work on the network or etcd."),
    "arm": Row(WORK, "hactl.commands.cluster:arm", "Protect the resources again, after `disarm`."),
    "cluster stop": Row(WORK, "hactl.commands.cluster:stop", "Stop every resource, until `cluster start`."),
    "cluster start": Row(WORK, "hactl.commands.cluster:start", "Start the resources again, after `cluster stop`."),
    "check": Row(CONFIG, "hactl.commands.check:check", "Validate the config files, offline."),
    "apply": Row(CONFIG, "hactl.commands.config:apply", "Commit this host's config files to the cluster."),
    "config history": Row(CONFIG, "hactl.commands.config:history", "List the committed configs."),
    "config rollback": Row(CONFIG, "hactl.commands.config:rollback", "Commit an earlier config again."),
    "backup": Row(CONFIG, "hactl.backup.command:backup", "Write the config, wishes and enrolments to a file."),
    "restore": Row(CONFIG, "hactl.backup.command:restore", "Write a backup into the store."),
    "import pacemaker": Row(
        CONFIG, "hactl.importers.pacemaker.command:pacemaker", "Print a cluster.toml made from Pacemaker's CIB."
    ),
    "import proxmox": Row(
        CONFIG, "hactl.importers.proxmox.command:proxmox", "Print a cluster.toml made from Proxmox's files."
    ),
    "sim": Row(CONFIG, "hactl.commands.sim:sim", "Rehearse failures on a simulated cluster."),
    "schema": Row(CONFIG, "hactl.commands.schema:schema", "Print the schema of the config, an output or the API."),
    "demo": Row(SETUP, "hactl.demo.command:demo", "Watch a failover on this machine, without root or etcd."),
    "init": Row(SETUP, "hactl.setup.init:init", "Write a bundle for each host of a new cluster."),
    "join": Row(SETUP, "hactl.setup.join:join", "Set this host up from its bundle, and start it."),
    "invite": Row(SETUP, "hactl.setup.invite:invite", "Write a bundle that adds or replaces a host."),
    "cert renew": Row(SETUP, "hactl.certificates.renew:renew", "Renew this node's certificate, without the store."),
    "cert rotate": Row(SETUP, "hactl.certificates.rotate:rotate", "Replace all keys, to shut a removed host out."),
    "token create": Row(SETUP, "hactl.commands.token:create", "Make a token for the API and its page."),
    "token list": Row(SETUP, "hactl.commands.token:list_", "List the tokens."),
    "token revoke": Row(SETUP, "hactl.commands.token:revoke", "End a token."),
    "prepare-third": Row(
        SETUP, "hactl.setup.two_hosts.prepare_third:prepare_third", "Prepare two hosts for a witness or a third host."
    ),
    "install-units": Row(SETUP, "hactl.setup.units:install_units", "Place the systemd units, after a pip install."),
}
