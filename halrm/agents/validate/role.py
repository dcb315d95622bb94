"""Does the host have the programs of a primary role?"""

import os
import shutil
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from hacore.config.model import Process, Resource
from hacore.host.threads import in_thread
from halrm.agents.linux.program import search_path
from halrm.agents.validate.remark import Remark


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    return await in_thread(lambda: [remark for resource in resources for remark in _missing_programs(resource)])


def _missing_programs(resource: Resource) -> Iterator[Remark]:
    if resource.primary is None or resource.requires or resource.after or resource.beside:
        return  # Its files may come with the resources that it follows.
    how = resource.run if isinstance(resource.run, Process) else Process(())
    for key, command in asdict(resource.primary).items():
        if isinstance(command, tuple) and command:
            program = os.path.join(how.directory or "/", command[0]) if "/" in command[0] else command[0]
            if not shutil.which(program, path=how.env.get("PATH", search_path())):
                text = f"there is no program {program!r} on this host"
                yield Remark(resource.name, f"primary.{key}", text, "install it")
