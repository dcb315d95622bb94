"""These checks look at the real host that hactl runs on."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from hacore.cluster.catalog import catalog_of
from hacore.cluster.expiry import FOREIGN, NOTICE, concerns, reported
from hacore.cluster.state import State
from hacore.cluster.status import RESET_COMMAND, resource_status
from hacore.config.checks.fences import FIX, known_flaw
from hacore.config.model import Role, Wanted
from hacore.config.node import NodeConfig
from hacore.config.replicas import configured_name
from hacore.host import privacy
from hacrm.fencing.agent import ASK_METADATA, parse_metadata
from hacrm.fencing.seams import FenceError
from hactl.commands.doctor.finding import CheckResult, fine, problem, warning
from hactl.wording import listed
from halrm.agents.validate import validate_all

EXPIRY_NOTICE = timedelta(seconds=NOTICE)
ASK_TIMEOUT = 10.0


def certificates(config: NodeConfig, now: datetime) -> Iterator[CheckResult]:
    from cryptography import x509

    from hacore.certificates.files import is_ours

    expiries: list[tuple[datetime, str]] = []
    for path in filter(None, (config.store.ca, config.store.cert)):
        try:
            with open(path, "rb") as file:
                chain = x509.load_pem_x509_certificates(file.read())
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "it holds no PEM certificate"
            yield problem(f"{path} cannot be read: {why}.", "Check store.ca and store.cert in node.toml.")
            continue
        if all(each.not_valid_before_utc > now for each in chain):
            yield problem(f"The certificate {path} is not valid yet.", "Check this host's clock.")
        expiries.append((min(each.not_valid_after_utc for each in chain), path))
    fix = "Check this host's clock, and run `hactl cert renew`." if is_ours(config) else FOREIGN
    for expiry, path in expiries:
        if expiry <= now:
            yield problem(f"The certificate {path} expired on {expiry:%Y-%m-%d}.", fix)
        elif expiry - now < EXPIRY_NOTICE:
            yield problem(f"The certificate {path} expires on {expiry:%Y-%m-%d}, in {(expiry - now).days} days.", fix)
    if expiries and (first := min(expiries)[0]) - now >= EXPIRY_NOTICE:
        yield fine(f"This host's certificates are valid until {first.astimezone(UTC):%Y-%m-%d}.")


def others_certificates(config: NodeConfig, state: State, now: float) -> Iterator[CheckResult]:
    """This host's own dates are left out, since `certificates` reads them from its files."""
    yield from (problem(*concern) for concern in concerns(reported(state), now, but=config.name))


def secrets(config: NodeConfig, state: State) -> Iterator[CheckResult]:
    """Any host may be elected, and must then be able to work every fence device."""
    paths = [config.store.key, config.peers and config.peers.key_file, config.mqtt and config.mqtt.password_file]
    for entry in state.config.nodes.values():
        if config.name in state.candidates:
            paths += (path for device in entry.devices for path in device.secrets.values())
    for path in dict.fromkeys(path for path in paths if isinstance(path, str)):
        try:
            if os.stat(path).st_mode & 0o004:
                yield warning(f"Every user of this host can read the secret {path}.", f"Run `chmod o-rwx {path}`.")
        except OSError as error:
            yield problem(f"The secret {path} cannot be read on this host: {error.strerror}.", "Put it there.")


def file_modes(config: NodeConfig) -> Iterator[CheckResult]:
    for path in privacy.open_to_all([*privacy.config_files(config), *privacy.daemons_files(config)]):
        text = f"Every user of this host can read {path}, and so any secret in a resource's definition."
        yield warning(text, f"Run `chmod o-rwx {path}`.")


def fence_agents(config: NodeConfig, state: State) -> Iterator[CheckResult]:
    if config.name not in state.candidates:
        return
    search = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    for agent in sorted({device.agent for entry in state.config.nodes.values() for device in entry.devices}):
        if not (program := shutil.which(agent, path=search)):
            text = f"The fence agent {agent} is not installed on this host, which runs a manager."
            yield problem(text, "Install it; Debian's package is fence-agents.")
        elif flaw := known_flaw(agent) or _flaw_in_metadata(program):
            yield problem(f"The fence agent {agent} is never used: {flaw}.", f"{FIX.capitalize()}.")


def _flaw_in_metadata(program: str) -> str:
    try:
        metadata = parse_metadata(program, _ask(program, stdin=ASK_METADATA).encode())
    except FenceError as error:
        return str(error)
    return metadata.flaw if metadata else ""


async def resources(config: NodeConfig, state: State) -> list[CheckResult]:
    """Finds wrong parameters, and anything else that could start a resource.

    The nodes' probes report what is missing.
    """
    if config.name not in state.enrolments:
        return []
    unfit = state.probe_rounds[config.name].unfit if config.name in state.probe_rounds else {}
    own = catalog_of(state.config, state.instances, [config.name])
    managed = [
        each
        for name, each in own.resources.items()
        if not isinstance(each.run, Role) and resource_status(state, name).wanted is not Wanted.IGNORED
    ]
    remarks = await validate_all((each for each in managed if each.name not in unfit), own)
    faults = [each for each in remarks if not each.advice]
    results = [problem(f"{each.resource}: {each.text}", each.fix or "Correct its config.") for each in faults]
    if managed and not faults:
        results.append(fine("No resource is wrongly set up on this host, or also starts at boot."))
    advised: dict[tuple[str, str], list[str]] = {}  # All instances of a group get the same advice.
    for each in remarks:
        if each.advice:
            advised.setdefault((each.text, each.fix[:1].upper() + each.fix[1:]), []).append(
                configured_name(each.resource)
            )
    return results + [warning(f"{listed(names, 3)}: {text}", fix) for (text, fix), names in advised.items()]


def virtual_host(config: NodeConfig, state: State) -> Iterator[CheckResult]:
    entry, enrolment = state.config.nodes.get(config.name), state.enrolments.get(config.name)
    if enrolment is None or enrolment.watchdog in ("", RESET_COMMAND) or (entry and entry.fence):
        return
    if (hypervisor := _ask("systemd-detect-virt", "--vm")) not in ("", "none"):
        yield warning(
            f"This host is a virtual machine ({hypervisor}). Pausing it pauses its watchdog too, so after a pause "
            "longer than its promise a resource can briefly run twice.",
            f"Give it a fence device at the hypervisor (nodes.{config.name}.fence), and set cluster.lock_timeout above "
            "the longest pause that a snapshot or a migration causes.",
        )


def other_manager(state: State) -> Iterator[CheckResult]:
    if not state.directive.disarmed and _ask("systemctl", "is-active", "pacemaker.service") == "active":
        yield warning(
            "Pacemaker runs on this host too. A resource that both manage can be started twice.",
            "If they share one, run `hactl disarm --mode ignore`, and see from-pacemaker.md in the manual.",
        )


def _ask(*command: str, stdin: str = "") -> str:
    """Returns what a program prints, or an empty string if it cannot be run."""
    try:
        done = subprocess.run(
            command, input=stdin, capture_output=True, text=True, errors="replace", timeout=ASK_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip()
