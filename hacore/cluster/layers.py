"""The long lists of names that stacks of groups make, in a form that their many users can share."""

from collections.abc import Mapping
from functools import cached_property
from itertools import groupby

from hacore.config.model import Resource

MANY = 8  # Fewer names than this are quicker to go through than to keep track of.

Names = tuple[str, ...]


class Layer:
    """Names that follow each other in some list. They are `shared` if they are many, and all of one group."""

    def __init__(self, names: Names, *, shared: bool) -> None:
        self.names = names
        self.shared = shared
        self.position = {name: index for index, name in enumerate(names)}


class Layers:
    """What follows from one catalog, worked out when it is first asked for."""

    def __init__(
        self, resources: Mapping[str, Resource], followers: Mapping[str, Names], partners: Mapping[str, list[Names]]
    ) -> None:
        self._groups = {name: name.partition("/")[0] for name in resources if "/" in name}
        self._resources = resources
        self._followers = followers
        self._partners = partners
        self._split: dict[Names, list[Layer]] = {}
        self._layers: dict[Names, Layer] = {}
        self._above: dict[Names, Names] = {}
        self._units: dict[str, Names] = {}

    def split(self, names: Names) -> list[Layer]:
        if (layers := self._split.get(names)) is None:
            layers = self._split[names] = []
            for group, members in groupby(names, self._groups.get):
                if (run := tuple(members)) not in self._layers:
                    self._layers[run] = Layer(run, shared=group is not None and len(run) >= MANY)
                layers.append(self._layers[run])
        return layers

    @cached_property
    def stacked(self) -> Mapping[str, str]:
        """Maps to its group each member that has to do with other groups only as shared layers, and by `requires`."""
        found = {}
        for name, group in self._groups.items():
            resource, followers = self._resources[name], self._followers.get(name, ())
            if len(resource.requires) + len(followers) >= MANY and not (resource.after or resource.beside):
                layers = (*self.split(resource.requires), *self.split(followers))
                if all(each.shared or self._groups.get(each.names[0]) in (None, group) for each in layers):
                    found[name] = group
        return found

    def above(self, name: str) -> Names:
        """Returns the resource's followers, and theirs, and so on."""
        followers = self._followers
        if (direct := followers.get(name, ())) not in self._above:
            found, new = set[str](), set(direct)
            while new:
                found |= new
                new = set[str]().union(*filter(None, set(map(followers.get, new)))) - found
            self._above[direct] = tuple(sorted(found))
        return self._above[direct]

    def unit(self, name: str) -> Names:
        """Returns the resource and its partners, and theirs, in the order of their names."""
        if name not in self._units:
            found, rules = {name}, set[int]()
            for member in (queue := [name]):
                for together in self._partners.get(member, ()):
                    if id(together) not in rules:
                        rules.add(id(together))
                        queue += set(together) - found
                        found.update(together)
            self._units.update(dict.fromkeys(found, tuple(sorted(found))))
        return self._units[name]
