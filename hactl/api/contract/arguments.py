"""What a request may carry. A misspelt field is refused, since to ignore it could change what was not meant."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from hacore.config.quantities import LONGEST
from hacore.records.cluster import Disarm

Name = Annotated[str, Meta(min_length=1, max_length=500)]
Names = Annotated[tuple[Name, ...], Meta(max_length=1000)]
SomeNames = Annotated[tuple[Name, ...], Meta(min_length=1, max_length=1000)]


class Arguments(Struct, forbid_unknown_fields=True, frozen=True):
    """Nothing."""

    def names(self) -> list[str]:
        """Returns the resources, nodes and groups that these name."""
        values = [value for key, value in structs.asdict(self).items() if key not in ("switch", "mode")]
        return [
            each for value in values for each in (value if isinstance(value, tuple) else [value]) if type(each) is str
        ]


class EventsWanted(Arguments, frozen=True):
    resource: Annotated[Names, Meta(description="Only these resources', or groups'.")] = ()
    node: Annotated[Names, Meta(description="Only these nodes'.")] = ()
    count: Annotated[int, Meta(ge=0, description="Only the last so many.")] | None = None


class OneResource(Arguments, frozen=True):
    resource: Name


class Supposition(Arguments, frozen=True):
    fail: Annotated[Names, Meta(description="Suppose that these nodes are lost.")] = ()
    drain: Annotated[Names, Meta(description="Suppose that these go into maintenance.")] = ()


class Patience(Arguments, frozen=True):
    wait: Annotated[float, Meta(ge=0, le=600, description="Seconds to wait for the change to finish.")] = 60.0


class Following(Arguments, frozen=True):
    attached: Annotated[Literal["yes", "no"], Meta(description="If it is yours, to leave acts as Ctrl-C.")] = "no"


class Power(Arguments, frozen=True):
    node: Name
    on: bool


class ChangeArguments(Arguments, frozen=True, kw_only=True):
    """A change. Its fields are the parameters of the `hactl` command that carries it out."""

    timeout: Annotated[float, Meta(ge=0, le=LONGEST, description="Give up on it after so many seconds.")] | None = None
    no_wait: Annotated[bool, Meta(description="It is finished once the manager has accepted it.")] = False


class ForResources(ChangeArguments, frozen=True):
    resources: SomeNames


class ForResource(ChangeArguments, frozen=True):
    resource: Name


class ForReplicas(ChangeArguments, frozen=True):
    replicas: SomeNames


class ForNode(ChangeArguments, frozen=True):
    node: Name


class Moving(ChangeArguments, frozen=True):
    resource: Name
    node: Name
    offline: bool = False


class Promoting(ChangeArguments, frozen=True):
    resource: Name
    node: Name
    accept_loss: Annotated[bool, Meta(description="Only an admin may accept that data is lost.")] = False


class Scaling(ChangeArguments, frozen=True):
    group: Name
    count: Annotated[int, Meta(ge=0, le=1_000_000)]


class Maintaining(ChangeArguments, frozen=True):
    node: Name
    switch: Literal["on", "off"]
    force: bool = False


class Fencing(ChangeArguments, frozen=True):
    node: Name
    level: Annotated[int, Meta(ge=1, le=99)] | None = None


class Disarming(ChangeArguments, frozen=True):
    mode: Disarm = Disarm.FREEZE


class Arming(ChangeArguments, frozen=True):
    force: bool = False


class NewConfig(ChangeArguments, frozen=True):
    revision: Annotated[int, Meta(ge=0, description="The revision that this replaces, or 0 if there is none.")]
    files: Annotated[dict[str, str], Meta(description="Every file's text, as cluster.toml or cluster.d/NAME.toml.")]
    force: Annotated[bool, Meta(description="Also remove resources that are running, which stops them.")] = False
