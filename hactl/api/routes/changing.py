"""The routes that change the cluster, or follow a change."""

from msgspec.structs import asdict

from hacore.cluster.state import State
from hacore.config.distribution import stored
from hacore.config.distribution.apply import check_replacement
from hacore.config.distribution.changes import stamped
from hacore.config.distribution.refusals import ConfigRefused
from hacore.config.folder import given_files
from hactl.api.cluster.changes import StoredChange
from hactl.api.contract.actions import ACTIONS, accepts_loss, word_for
from hactl.api.contract.arguments import NewConfig, Power
from hactl.api.contract.documents import ChangeStatus, ConfigFiles
from hactl.api.contract.roles import Role
from hactl.api.routes.route import Asked, Stream
from hactl.api.service import Service
from hactl.cli import tree
from hactl.cli.call import Call
from hactl.cli.failure import Failure
from hactl.client.reading import with_retries
from hactl.commands.change import Outcome
from hactl.commands.config import replace_config, validator
from hactl.commands.placement.forecast import Forecast
from hactl.commands.placement.live import suppositions
from hactl.commands.placement.plan import plan_of


async def act(command: str, service: Service, asked: Asked) -> ChangeStatus:
    role = Role.ADMIN if accepts_loss(asked.body) else ACTIONS[command].role
    asked.caller.require(role, "Accepting the loss of data")
    await service.view.loaded()

    async def work(call: Call) -> Outcome:
        function = tree.load(command).callback
        assert function is not None
        outcome: Outcome = await function(call, **asdict(asked.body))
        return outcome

    record = await service.changes.begin(asked.caller, role, word_for(command), asked.body, asked.key, work)
    return await service.changes.wait(record, asked.query.wait)


async def change(service: Service, asked: Asked) -> ChangeStatus:
    return await service.changes.wait(await _readable(service, asked), asked.query.wait)


async def follow(service: Service, asked: Asked) -> Stream:
    record = await _readable(service, asked)
    attached = asked.query.attached == "yes" and record.status.by == asked.caller.name
    return Stream(service.changes.follow(record, attached=attached))


async def _readable(service: Service, asked: Asked) -> StoredChange:
    record = await service.changes.find(asked.name)
    await service.view.loaded()
    asked.caller.require(record.role, "Reading this change")
    return record


async def config(service: Service, _: Asked) -> ConfigFiles:
    host = service.host
    if (head := await with_retries(host, lambda: stored.read_head(host))) is None:
        return ConfigFiles(0, {})
    return ConfigFiles(head.revision, await with_retries(host, lambda: stored.load_files(host, head)))


async def put_config(service: Service, asked: Asked) -> ChangeStatus:
    new: NewConfig = asked.body
    texts = given_files(new.files)

    async def work(call: Call) -> Outcome:
        return await replace_config(call, texts, new.revision, new.force, new.timeout, new.no_wait)

    record = await service.changes.begin(asked.caller, Role.ADMIN, "config", new, asked.key, work)
    return await service.changes.wait(record, asked.query.wait)


async def plan_config(service: Service, asked: Asked) -> Forecast:
    new: NewConfig = asked.body
    host, texts = service.host, given_files(new.files)
    warnings: list[str] = []
    await service.view.loaded()
    validate = validator(host, service.view.own_state(), warnings.append, lambda: texts, force=new.force)
    try:
        checked = await check_replacement(host, texts, new.revision, new.force, validate)
    except ConfigRefused as refused:
        raise Failure(str(refused)) from refused

    def work(state: State) -> Forecast:
        config = stamped(checked.config, state.config, new.revision + 1, "plan")
        return plan_of(state, config, (), (), [*map(str, checked.warnings), *warnings, *suppositions(state)])

    return await service.work_out(work)


async def power(service: Service, asked: Asked) -> Power:
    assert service.plug is not None
    wanted: Power = asked.body
    service.plug(wanted.node, wanted.on)
    return wanted
