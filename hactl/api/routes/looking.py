"""The routes that every role may use."""

from functools import partial

import msgspec

from hacore.cluster.state import State
from hacore.cluster.status import ClusterStatus, resource_status
from hacore.config.model import Role as PrimaryRole
from hacore.config.replicas import configured_name
from hacore.store.base import StoreError
from hactl.api.cluster.forecasts import forecast_after
from hactl.api.contract.documents import ResourceDetail, SignedIn
from hactl.api.contract.roles import Role
from hactl.api.routes.route import Asked, Stream
from hactl.api.service import Service
from hactl.cli.failure import Failure, unknown
from hactl.client.reading import LOST_AFTER
from hactl.commands.events import Events, Filter, check_names, last
from hactl.commands.names import resource_named
from hactl.commands.placement.explain import Explained, explained
from hactl.commands.placement.forecast import Forecast
from hactl.commands.placement.live import suppositions
from hactl.commands.placement.plan import plan_of
from hactl.commands.placement.rules import Rules, RuleStatus, rules_of


async def caller(service: Service, asked: Asked) -> SignedIn:
    config, who = service.host.config, asked.caller
    return SignedIn(who.name, who.role, config.cluster, config.name, who.expires, service.plug is not None)


async def status(service: Service, _: Asked) -> ClusterStatus:
    await service.view.loaded()
    return service.view.status()


async def live(service: Service, asked: Asked) -> Stream:
    await status(service, asked)  # If nothing is known, that is an error and not an empty stream.
    return Stream(service.broadcast.frames())


async def events(service: Service, asked: Asked) -> Events:
    await service.view.loaded()
    mirror = service.timeline.mirror
    await service.view.changed.until(lambda: mirror.loaded or mirror.error or service.view.problem, LOST_AFTER)
    if (problem := service.view.problem or mirror.error) or not mirror.loaded:
        raise problem or StoreError("it has not answered yet")
    wanted, past = Filter(asked.query.resource, asked.query.node), service.timeline.past()
    if wanted.resources or wanted.nodes:
        return await service.work_out(lambda state: _filtered(state, wanted, past, asked.query.count))
    return past if asked.query.count is None else Events(last(past.events, asked.query.count))


def _filtered(state: State, wanted: Filter, past: Events, count: int | None) -> Events:
    check_names(state, wanted, past.events)
    return Events(last(list(filter(wanted.passes, past.events)), count))


async def rules(service: Service, _: Asked) -> Rules:
    return await service.work_out(rules_of)


async def rule(service: Service, asked: Asked) -> RuleStatus:
    every = (await rules(service, asked)).rules
    if asked.name not in every:
        raise unknown("rule", asked.name, every)
    return every[asked.name]


async def resource(service: Service, asked: Asked) -> ResourceDetail:
    return await service.work_out(partial(_detail, name=asked.name, whole=asked.caller.role is Role.ADMIN))


def _detail(state: State, name: str, *, whole: bool) -> ResourceDetail:
    if (found := state.catalog.resources.get(resource_named(state, name))) is None:
        raise Failure(f"{name} has left the config. The status shows what is left of it.")
    every = {**state.catalog.rules, **state.config.rules}
    named = sorted(key for key, each in every.items() if {name, configured_name(name)} & set(each.resources))
    run = found.run.service if isinstance(found.run, PrimaryRole) else found.run
    return ResourceDetail(
        name=name,
        status=resource_status(state, name),
        priority=found.priority,
        cpu=found.cpu,
        memory=found.memory,
        requires=list(found.requires),
        after=list(found.after),
        beside=list(found.beside),
        rules=named,
        definition=msgspec.to_builtins(run) if whole else None,
    )


async def explain(service: Service, asked: Asked) -> Explained:
    return await service.work_out(lambda state: explained(state, asked.query.resource))


async def plan(service: Service, asked: Asked) -> Forecast:
    query = asked.query
    return await service.work_out(
        lambda state: plan_of(state, state.config, query.fail, query.drain, suppositions(state))
    )


async def plan_action(command: str, service: Service, asked: Asked) -> Forecast:
    return await service.work_out(lambda state: forecast_after(state, command, asked.body))
