"""Can this host run the PostgreSQL cluster?"""

from collections.abc import Iterator, Sequence

from hacore.config.model import Postgres, Resource
from hacore.host.threads import in_thread
from halrm.agents.base import run_of
from halrm.agents.postgres.layout import layout_of, why_unfit
from halrm.agents.validate.remark import Remark


async def validate(resources: Sequence[Resource]) -> list[Remark]:
    return await in_thread(lambda: [remark for resource in resources for remark in _flaws(resource)])


def _flaws(resource: Resource) -> Iterator[Remark]:
    how = run_of(resource, Postgres)
    if not (resource.requires or resource.after or resource.beside) and (why := why_unfit(how, layout_of(how))):
        yield Remark(resource.name, "cluster" if how.cluster else "data_dir", why)
