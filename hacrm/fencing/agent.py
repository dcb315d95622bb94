"""Drives fence devices through the agents of the fence-agents project.

An agent reads `name=value` lines on stdin, and answers with its exit status.
"""

import difflib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from hacore.config.checks.fences import known_flaw
from hacore.config.model import FenceDevice
from hacore.host.seams import Files, Machine
from hacrm.fencing import process
from hacrm.fencing.process import ProcessResult
from hacrm.fencing.seams import FenceError, Power, Unsuitable

MAX_SECRET = 16 * 1024
_STATUS_OFF = 2
_TARGET = ("plug", "port")  # two names of one parameter
ASK_METADATA = "action=metadata\n"


class Metadata(NamedTuple):
    required: dict[str, bool]  # by parameter
    flaw: str  # why the agent must not be used


class AgentFencer:
    """Runs the agent of a fence device. Secrets reach the agent only on stdin, and are masked in error texts.

    It caches each agent's metadata until the program's modification time changes.
    """

    def __init__(self, files: Files, machine: Machine) -> None:
        self._files = files
        self._machine = machine
        self._described: dict[str, tuple[int, Metadata | None]] = {}  # by program, with its time of change

    async def switch(self, node: str, device: FenceDevice, power: Power) -> None:
        outcome, said = await self._act(node, device, power.value)
        if outcome.status != 0:
            raise FenceError(f"{device.agent} could not switch {node} {power} ({_ending(outcome)}): {said}")

    async def status(self, node: str, device: FenceDevice) -> Power:
        outcome, said = await self._act(node, device, "status")
        if outcome.status == 0:
            return Power.ON
        # Shells and Python also exit with 2 when a script is broken, but then they complain.
        if outcome.status == _STATUS_OFF and (not outcome.stderr.strip() or re.search(rb"(?i)\boff\b", outcome.stdout)):
            return Power.OFF
        raise FenceError(f"{device.agent} cannot tell whether {node} is on ({_ending(outcome)}): {said}")

    async def _act(self, node: str, device: FenceDevice, action: str) -> tuple[ProcessResult, str]:
        """Runs one action. Returns the result, and the end of the agent's output in a form that may be logged."""
        try:
            program, changed = await self._machine.offload(partial(_locate, device.agent))
            metadata = await self._describe(program, changed)
            if metadata and metadata.flaw:
                raise Unsuitable(metadata.flaw)
            _check(node, device, metadata)
            secrets = {name: await self._secret(device.key(node), name, path) for name, path in device.secrets.items()}
            values = {**_target(node, device, metadata), **device.params, **secrets, "action": action}
            outcome = await process.run(program, _lines(device.key(node), values))
        except OSError as error:
            raise FenceError(f"{device.agent} cannot be run ({error.strerror}); check {device.key(node)}") from error
        return outcome, _redacted_tail(outcome, secrets.values())

    async def _describe(self, program: str, changed: int) -> Metadata | None:
        """Returns the agent's metadata, or None for a home-made agent that does not describe itself."""
        if program in self._described and self._described[program][0] == changed:
            return self._described[program][1]
        outcome = await process.run(program, ASK_METADATA.encode())
        if outcome.status < 0:
            raise FenceError(f"{program} could not list its parameters ({_ending(outcome)})")
        metadata = parse_metadata(program, outcome.stdout)
        if metadata or outcome.status == 0:
            self._described[program] = changed, metadata
        return metadata

    async def _secret(self, key: str, name: str, path: str) -> str:
        where = f"{path} ({key}.secrets.{name})"
        fix = "every host that runs hacrm needs that file, with the secret on one line"
        try:
            data = await self._machine.offload(partial(self._files.read, path, MAX_SECRET + 1))
        except OSError as error:
            raise FenceError(f"{where} cannot be read ({error.strerror}); {fix}") from error
        if data is None:
            raise FenceError(f"{where} is missing; {fix}")
        secret = data.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
        if not secret or len(data) > MAX_SECRET or not _is_one_line(secret):
            raise FenceError(f"{where} is empty, or holds more than a secret; {fix}")
        return secret


def _locate(agent: str) -> tuple[str, int]:
    program = shutil.which(agent, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]))
    if program is None:
        raise FenceError(f"{agent} is not a program on this host; install fence-agents on every host that runs hacrm")
    return program, os.stat(program).st_mtime_ns


def parse_metadata(program: str, output: bytes) -> Metadata | None:
    from xml.etree import ElementTree

    start = output.find(b"<resource-agent")
    if start < 0:
        return None
    try:
        root = ElementTree.fromstring(output[start:])
    except ElementTree.ParseError as error:
        raise FenceError(f"{program} does not list its parameters in valid XML ({error})") from error
    required = {_canonical(item.get("name", "")): item.get("required") == "1" for item in root.iter("parameter")}
    actions = {item.get("name", ""): item.attrib for item in root.iter("action")}
    return Metadata(required, known_flaw(root.get("name", "")) or _flaw_in(program, actions))


def _flaw_in(program: str, actions: Mapping[str, Mapping[str, str]]) -> str:
    """Agents that cut off storage or a port cannot reboot, and ask to have `on` run whenever a node joins."""
    if not actions:
        return ""
    if missing := [name for name in ("off", "status", "on") if name not in actions]:
        return f"{program} has no action {missing[0]}"
    if "1" in (actions["on"].get("automatic"), actions["on"].get("on_target")):
        return f"{program} asks for unfencing, so it only cuts off storage or a port, and the host runs on"
    if "reboot" not in actions:
        return f"{program} lists no action reboot in its metadata, like agents that only cut off storage or a port"
    return ""


def _check(node: str, device: FenceDevice, metadata: Metadata | None) -> None:
    """Refuses unknown parameters, because an agent would copy them to the system's log together with their values."""
    for name in (*device.params, *device.secrets):
        if name == "action":
            raise FenceError(f"{device.key(node)} has a parameter named action; set fence.action instead")
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
            raise FenceError(f"{device.key(node)} has a parameter named {name!r}; use letters, digits and _")
        if metadata and _canonical(name) not in (*metadata.required, "nodename"):
            close = difflib.get_close_matches(name, metadata.required, 1)
            fix = f"did you mean {close[0]}?" if close else f"see: {device.agent} -o metadata"
            raise FenceError(f"{device.agent} has no parameter {name} ({device.key(node)}); {fix}")


def _target(node: str, device: FenceDevice, metadata: Metadata | None) -> dict[str, str]:
    """Returns the parameters that pass the node's name to an agent that needs it.

    An optional plug is left out, because there it can stand for the device's address.
    """
    required = metadata.required if metadata else {"plug": True}
    target = {}
    if not any(name in device.params or name in device.secrets for name in _TARGET):
        target = {name: node for name in _TARGET if required.get(name)}
    # To fence_pve, which knows both, nodename is the hypervisor.
    if "nodename" not in required or not any(name in required for name in _TARGET):
        target["nodename"] = node
    return target


def _lines(key: str, values: Mapping[str, str]) -> bytes:
    for name, value in values.items():
        if not _is_one_line(value):
            raise FenceError(f"{key}.params.{name} has a line break or a NUL in it; remove that")
    return "".join(f"{name}={_quoted(value)}\n" for name, value in values.items()).encode(errors="surrogateescape")


def _quoted(value: str) -> str:
    """Protects a value from the agent, which strips trailing space and then one pair of double quotes."""
    return f'"{value}"' if value != value.rstrip() or re.fullmatch(r'".*"', value) else value


def _is_one_line(value: str) -> bool:
    return "\0" not in value and "".join(value.splitlines()) == value


def _canonical(name: str) -> str:
    return name.replace("-", "_")


def _ending(outcome: ProcessResult) -> str:
    return f"signal {-outcome.status}" if outcome.status < 0 else f"exit {outcome.status}"


def _redacted_tail(outcome: ProcessResult, secrets: Iterable[str]) -> str:
    text = (outcome.stderr.strip() or outcome.stdout).decode(errors="surrogateescape")
    forms = {form for secret in secrets for form in (secret, secret.strip(), shlex.quote(secret), repr(secret)[1:-1])}
    for form in sorted(filter(None, forms), key=lambda form: (-len(form), form)):
        text = text.replace(form, "***")
    lines = [re.sub(r"^[\d :,-]+ (?=[A-Z]+: )", "", line.strip()) for line in text.splitlines() if line.strip()]
    return "; ".join(lines[-3:])[-400:].encode(errors="replace").decode() or "it gave no reason"
