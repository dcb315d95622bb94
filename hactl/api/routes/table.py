"""Lists every route."""

from functools import partial

from hacore.cluster.status import ClusterStatus
from hacore.config.syntax.document import MAX_BYTES
from hactl.api.contract import arguments as args
from hactl.api.contract.actions import ACTIONS, word_for
from hactl.api.contract.documents import ChangeStatus, ConfigFiles, Frame, ResourceDetail, SignedIn
from hactl.api.contract.roles import Role
from hactl.api.routes import changing, looking
from hactl.api.routes.route import Route
from hactl.cli.table import COMMANDS
from hactl.commands.events import Events
from hactl.commands.placement.explain import Explained
from hactl.commands.placement.forecast import Forecast
from hactl.commands.placement.rules import Rules, RuleStatus

CONFIG_BYTES = 2 * MAX_BYTES  # JSON's escapes need room too.

_look = partial(Route, "GET", role=Role.VIEWER)
_change = partial(Route, reply=ChangeStatus, query=args.Patience, changes=True)

ROUTES = [
    _look("/v1/caller", summary="Say who you are.", handler=looking.caller, reply=SignedIn),
    _look("/v1/status", summary=COMMANDS["status"].summary, handler=looking.status, reply=ClusterStatus),
    _look("/v1/live", summary="Follow the status and the events.", handler=looking.live, reply=Frame, streams=True),
    _look(
        "/v1/events", summary=COMMANDS["events"].summary, handler=looking.events, reply=Events, query=args.EventsWanted
    ),
    _look("/v1/rules", summary=COMMANDS["rules"].summary, handler=looking.rules, reply=Rules),
    _look("/v1/rules/{name}", summary="Show one rule.", handler=looking.rule, reply=RuleStatus),
    _look("/v1/resources/{name}", summary="Show one resource.", handler=looking.resource, reply=ResourceDetail),
    _look(
        "/v1/explain",
        summary=COMMANDS["explain"].summary,
        handler=looking.explain,
        reply=Explained,
        query=args.OneResource,
    ),
    _look(
        "/v1/plan",
        summary="Show what a failure or a drain would do.",
        handler=looking.plan,
        reply=Forecast,
        query=args.Supposition,
    ),
    *(
        Route(
            "POST",
            f"/v1/plan/{word_for(command)}",
            Role.VIEWER,
            f"Show what `hactl {command}` would do.",
            partial(looking.plan_action, command),
            Forecast,
            body=offered.arguments,
        )
        for command, offered in ACTIONS.items()
        if offered.role is Role.OPERATOR
    ),
    *(
        _change(
            "POST",
            f"/v1/{word_for(command)}",
            offered.role,
            COMMANDS[command].summary,
            partial(changing.act, command),
            body=offered.arguments,
        )
        for command, offered in ACTIONS.items()
    ),
    Route("GET", "/v1/changes/{id}", Role.OPERATOR, "Wait for a change.", changing.change, ChangeStatus, args.Patience),
    Route(
        "GET",
        "/v1/changes/{id}/live",
        Role.OPERATOR,
        "Follow a change.",
        changing.follow,
        ChangeStatus,
        args.Following,
        streams=True,
    ),
    Route("GET", "/v1/config", Role.ADMIN, "Read the committed config.", changing.config, ConfigFiles),
    _change(
        "PUT",
        "/v1/config",
        Role.ADMIN,
        "Replace the config as a whole, if it is still at that revision.",
        changing.put_config,
        body=args.NewConfig,
        body_bytes=CONFIG_BYTES,
    ),
    Route(
        "POST",
        "/v1/plan/config",
        Role.ADMIN,
        "Check a config, and show what it would do.",
        changing.plan_config,
        Forecast,
        body=args.NewConfig,
        body_bytes=CONFIG_BYTES,
    ),
]

DEMO = Route(
    "POST", "/v1/demo/power", Role.OPERATOR, "Pull a node's plug.", changing.power, args.Power, body=args.Power
)
