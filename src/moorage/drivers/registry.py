"""Finds drivers by entry point, and chooses the one for a template."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import entry_points

from moorage.config.settings import DRIVERS_GROUP
from moorage.drivers.contract import Driver, DriverContext
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.identity import Caller
from moorage.model.template import Image, TemplateSpec


class Registry:
    def __init__(self, enabled: Sequence[str], context_for: Callable[[str], DriverContext]) -> None:
        self._installed = {point.name: point for point in entry_points(group=DRIVERS_GROUP)}
        for name in enabled:
            if name not in self._installed:
                raise MoorageError(
                    f"The setting enabled_drivers names {name!r}, which is not installed; "
                    f"the installed drivers are {', '.join(sorted(self._installed))}"
                )
        self.enabled: Mapping[str, Driver] = {name: self._installed[name].load()(context_for(name)) for name in enabled}

    def get(self, name: str) -> Driver:
        if name in self.enabled:
            return self.enabled[name]
        if name in self._installed:
            raise InvalidError(f"The driver {name} is not enabled; add it to the setting enabled_drivers")
        raise InvalidError(f"There is no driver {name!r}; the enabled drivers are {', '.join(self.enabled)}")

    def choose(self, template: TemplateSpec, caller: Caller) -> tuple[str, Image]:
        """The first enabled driver that knows the template's image and provides its type."""
        candidates = {template.driver: self.get(template.driver)} if template.driver else self.enabled
        unknown_image: list[InvalidError] = []
        for name, driver in candidates.items():
            if not _could_provide(driver, template):
                continue
            try:
                image = driver.describe_image(template.image_id, template.coe, template.labels, caller)
            except InvalidError as error:
                unknown_image.append(error)
                continue
            if (template.server_type, image.os, template.coe) in driver.provides:
                return name, image
        kind = f"{template.coe} on {template.server_type} servers"
        causes = [str(error) for error in unknown_image[:1]]
        if template.driver and not causes:
            causes.append(f"The driver {template.driver} does not provide {kind} with the image {template.image_id}")
        for disabled in () if template.driver else self._disabled_providers(template):
            causes.append(f"The driver {disabled} provides {kind}, but is not enabled; see the setting enabled_drivers")
        raise InvalidError(". ".join(causes) or f"No driver provides {kind} with the image {template.image_id}")

    def _disabled_providers(self, template: TemplateSpec) -> Iterator[str]:
        for name in sorted(self._installed.keys() - self.enabled.keys()):
            try:
                driver = self._installed[name].load()
            except ImportError:  # Its extra is not installed.
                continue
            if _could_provide(driver, template):
                yield name


def _could_provide(driver: Driver | type[Driver], template: TemplateSpec) -> bool:
    return any((kind.server_type, kind.coe) == (template.server_type, template.coe) for kind in driver.provides)
