"""The definitions that are installed, and those that the operator has enabled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from moorage.drivers.contract import ClusterType, InvalidError, MoorageError, Template
from moorage.drivers.heat import builtin, hot
from moorage.drivers.heat.definitions import Definition

ENTRY_POINT_GROUP = "moorage.heat_definitions"


class Catalog:
    def __init__(self, enabled: Sequence[str], template_files: Mapping[str, Path]) -> None:
        found = {point.name: point.load() for point in entry_points(group=ENTRY_POINT_GROUP)} | builtin.DEFINITIONS
        for setting, names in (("heat_enabled_definitions", enabled), ("heat_template_files", template_files)):
            if unknown := next((name for name in names if name not in found), None):
                raise MoorageError(
                    f"The setting {setting} names {unknown!r}, which is not installed; "
                    f"the installed definitions are {', '.join(sorted(found))}"
                )
        self._enabled = enabled
        self._installed: dict[str, Definition] = {name: found[name] for name in (*enabled, *found)}
        for name, path in template_files.items():
            self._installed[name] = replace(found[name], template=path)
            _check_template(self._installed[name])

    def types(self) -> tuple[ClusterType, ...]:
        return tuple(dict.fromkeys(kind for item in self._installed.values() for kind in item.provides))

    def labels_of(self, coe: str) -> set[str]:
        fitting = (self.for_new(kind) for kind in self.types() if kind.coe == coe)
        return {item.label for definition in fitting for item in definition.parameters if item.label}

    def for_new(self, kind: ClusterType) -> Definition:
        name = self._name(kind)
        if name not in self._enabled:
            raise InvalidError(
                f"The definition {name} provides {kind.coe} on {kind.os}, but is not enabled; "
                "see the setting heat_enabled_definitions"
            )
        return self._installed[name]

    def of(self, template: Template) -> Definition:
        """Enabled or not, so that clusters outlive a change of the setting."""
        return self._installed[self._name(type_of(template))]

    def _name(self, kind: ClusterType) -> str:
        for name, definition in self._installed.items():
            if kind in definition.provides:
                return name
        raise InvalidError(f"No template definition provides {kind.coe} on {kind.os}, on {kind.server_type} servers")


def type_of(template: Template) -> ClusterType:
    return ClusterType(template.server_type, template.cluster_distro, template.coe)


def _check_template(definition: Definition) -> None:
    template, roles = hot.read(definition.template), (definition.masters, definition.workers)
    needed = [name for role in roles for name in (role.count, role.to_remove)]
    lacking = [f"the parameter {name}" for name in needed if name not in template.parameters]
    lacking += [f"the output {name}" for name in ("masters", "workers", "shared") if name not in template.outputs]
    if lacking:
        raise MoorageError(
            f"{definition.template} lacks {', '.join(lacking)}; start from a copy of a template in {hot.TEMPLATES}"
        )
