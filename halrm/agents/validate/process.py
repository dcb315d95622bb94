"""Does the host have a process's program, directory and user?"""

import os
import shutil
from collections.abc import Iterator, Sequence
from functools import cache

from hacore.config.model import Process, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import run_of
from halrm.agents.linux.program import account_of, search_path
from halrm.agents.validate.remark import Remark
from halrm.seams import AgentError

_ENGINES = ("docker", "docker-compose", "podman", "podman-compose", "nerdctl")
_COMPOSE_FIX = (
    """write ["sh", "-c", "trap 'exec docker compose down' TERM EXIT; """
    """docker compose up -d && { docker compose logs -f & wait; }"]"""
)


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    remarks = await in_thread(lambda: list(_missing_files(resources)))
    remarks += _bare_compose(resources)
    remarks += _containers(resources)
    for user in dict.fromkeys(run_of(resource, Process).user for resource in resources):
        try:
            await account_of(user)
        except AgentError as error:
            named = [each.name for each in resources if run_of(each, Process).user == user]
            remarks += [
                Remark(name, "user", str(error), "add the user on every host that may run it") for name in named
            ]
    return remarks


def _bare_compose(resources: Sequence[Resource]) -> Iterator[Remark]:
    for resource in resources:
        program, *words = run_of(resource, Process).command
        name = os.path.basename(program)
        if not resource.force and (name == "docker-compose" or (name == "docker" and words[:1] == ["compose"])):
            text = "compose exits 130 whether or not it has stopped its containers, so its stops will fail"
            yield Remark(resource.name, "command", text, _COMPOSE_FIX)


def _containers(resources: Sequence[Resource]) -> Iterator[Remark]:
    """These are only advice, since the words may be part of a script that does something else."""
    for resource in resources:
        words = " ".join(run_of(resource, Process).command).replace(";", " ").split()
        engine = next((name for name in map(os.path.basename, words) if name in _ENGINES), None)
        if engine is None or {"run", "start", "up"}.isdisjoint(words):
            continue
        if resource.force:
            text = f"its command calls {engine}, whose containers may outlive a stop by force"
            yield Remark(resource.name, "force", text, "add force = false", advice=True)
        detached = not {"-d", "--detach", "--wait"}.isdisjoint(words)
        if not resource.force and detached and {"logs", "wait", "attach", "sleep"}.isdisjoint(words):
            text = "it seems to exit while its containers run, which counts as stopped"
            yield Remark(resource.name, "command", text, "keep it in the foreground", advice=True)
        in_script = engine == "docker" and os.path.basename(words[0]) != engine  # Otherwise `_bare_compose` speaks.
        if in_script and {"compose", "up"} <= set(words) and not detached:
            text = "an attached `docker compose up` hears a stop twice, and may then kill its containers at once"
            yield Remark(resource.name, "command", text, _COMPOSE_FIX, advice=True)
        placed = any(word.startswith(("--cgroup-parent", "--cgroups")) for word in words)
        if engine == "podman" and "run" in words and not placed:
            text = "systemd stops podman's container when a shutdown begins, before the cluster has moved it"
            fix = "give `podman run` the flag --cgroup-parent=system.slice"
            yield Remark(resource.name, "command", text, fix, advice=True)


def _missing_files(resources: Sequence[Resource]) -> Iterator[Remark]:
    which = cache(shutil.which)
    for resource in resources:
        if resource.requires or resource.after or resource.beside:  # Its files may come with what it follows.
            continue
        how = run_of(resource, Process)
        program = os.path.join(how.directory or "/", how.command[0]) if "/" in how.command[0] else how.command[0]
        if how.directory and not os.path.isdir(how.directory):
            yield Remark(resource.name, "directory", f"there is no directory {how.directory} on this host", "make it")
        elif not which(program, path=how.env.get("PATH", search_path())):
            yield Remark(resource.name, "command", f"there is no program {program!r} on this host", "install it")
