"""The commands that the service carries out, and the role that each needs."""

from typing import NamedTuple

from hactl.api.contract import arguments as args
from hactl.api.contract.roles import Role


class Offered(NamedTuple):
    role: Role
    arguments: type[args.ChangeArguments]


# The keys are the commands' names in `hactl`.
ACTIONS = {
    "start": Offered(Role.OPERATOR, args.ForResources),
    "stop": Offered(Role.OPERATOR, args.ForResources),
    "restart": Offered(Role.OPERATOR, args.ForResources),
    "clear": Offered(Role.OPERATOR, args.ForResources),
    "move": Offered(Role.OPERATOR, args.Moving),
    "promote": Offered(Role.OPERATOR, args.Promoting),
    "scale": Offered(Role.OPERATOR, args.Scaling),
    "node maintenance": Offered(Role.OPERATOR, args.Maintaining),
    "ignore": Offered(Role.ADMIN, args.ForResources),
    "reinit": Offered(Role.ADMIN, args.ForReplicas),
    "forget": Offered(Role.ADMIN, args.ForResource),
    "node fence": Offered(Role.ADMIN, args.Fencing),
    "node confirm-off": Offered(Role.ADMIN, args.ForNode),
    "disarm": Offered(Role.ADMIN, args.Disarming),
    "arm": Offered(Role.ADMIN, args.Arming),
    "cluster stop": Offered(Role.ADMIN, args.ChangeArguments),
    "cluster start": Offered(Role.ADMIN, args.ChangeArguments),
}


def word_for(command: str) -> str:
    """Returns the command as a route names it."""
    return command.removeprefix("node ").replace(" ", "-")


def accepts_loss(arguments: args.ChangeArguments) -> bool:
    return isinstance(arguments, args.Promoting) and arguments.accept_loss
