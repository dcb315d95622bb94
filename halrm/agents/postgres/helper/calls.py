"""The calls that halrm may make."""

from collections.abc import Callable
from typing import Any

from halrm.agents.postgres.helper.files import Files
from halrm.agents.postgres.helper.local import LocalServer
from halrm.agents.postgres.helper.primary import Primary
from halrm.agents.postgres.helper.settings import Settings
from halrm.agents.postgres.helper.standby import Standby
from halrm.agents.postgres.helper.starts import Starts
from halrm.agents.postgres.helper.upstream import Upstream
from halrm.agents.postgres.messages import Setup


def calls_of(setup: Setup, user: str) -> dict[str, Callable[..., Any]]:
    files = Files(setup.layout)
    settings, local = Settings(setup, files), LocalServer(files, user)
    upstream = Upstream(setup, files, settings)
    starts, standby = Starts(setup, files, settings), Standby(files, settings, local, upstream)
    primary = Primary(setup, files, settings, local)
    calls: list[Callable[..., Any]] = [
        *(files.has_data, files.is_shut_down, files.set_aside, files.take_clone, files.begin_rewind, files.end_rewind),
        *(starts.prepare_start, starts.log_size, starts.until_open, starts.why_not_started),
        *(settings.use_password, local.answers, local.is_primary),
        *(upstream.reach_primary, upstream.checkpoint_primary, upstream.prepare_clone),
        *(standby.position, standby.plan, standby.point, standby.stream, standby.why_astray),
        *(standby.can_be_rewound, standby.is_held_on_timeline, standby.forget_other_timelines),
        *(primary.prepare_promotion, primary.promote, primary.lead),
    ]
    return {call.__name__: call for call in calls}
