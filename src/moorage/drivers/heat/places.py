"""Which members a ResourceGroup has, and the parameters that change that. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count, islice

from moorage.drivers.heat.definitions import Role


@dataclass(frozen=True)
class Places:
    """Heat takes the lowest indexes that have not been removed."""

    count: int
    removed: frozenset[int] = frozenset()

    @classmethod
    def read(cls, parameters: Mapping[str, str], role: Role) -> "Places":
        removed = frozenset(int(item) for item in parameters[role.to_remove].split(",") if item.strip())
        return cls(int(parameters[role.count]), removed)

    def parameters(self, role: Role) -> dict[str, object]:
        return {role.count: str(self.count), role.to_remove: [str(index) for index in sorted(self.removed)]}

    @property
    def indexes(self) -> list[int]:
        return list(islice((index for index in count() if index not in self.removed), self.count))

    def without(self, index: int) -> "Places":
        return Places(self.count - 1, self.removed | {index}) if index in self.indexes else self

    def resized(self, wanted: int, taken: Collection[int]) -> "Places":
        """Room for `wanted` servers, of which `taken` have their places. A place that has a server always stays."""
        free = [index for index in self.indexes if index not in taken]
        lacking = max(0, wanted - len(taken))
        return Places(self.count - len(free) + lacking, self.removed | set(free[lacking:]))
