"""What a caller may do."""

import logging
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import msgspec
import yaml

from moorage.auth import rule_language
from moorage.auth.default_rules import DEFAULT_RULES
from moorage.auth.rule_language import Inputs
from moorage.model.errors import ForbiddenError, MoorageError
from moorage.model.identity import Caller
from moorage.util import origin

log = logging.getLogger(__name__)


class Policy:
    """Rules say who may act. None of them shows a project's things to anyone but an admin."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        """Raises ValueError for a rule that cannot work."""
        self._rules = {}
        for name, text in {**DEFAULT_RULES, **overrides}.items():
            try:
                self._rules[name] = rule_language.parse(text)
            except ValueError as error:
                raise ValueError(f"the rule {name} cannot be read: {error}") from None
        for name, rule in self._rules.items():
            for missing in rule.refers_to - self._rules.keys():
                raise ValueError(f"the rule {name} refers to {missing}, which is not defined")
        try:
            TopologicalSorter({name: rule.refers_to for name, rule in self._rules.items()}).prepare()
        except CycleError as error:
            raise ValueError(f"these rules refer to one another in a circle: {', '.join(error.args[1])}") from None
        used = DEFAULT_RULES.keys() | {name for rule in self._rules.values() for name in rule.refers_to}
        if unused := sorted(overrides.keys() - used):
            log.warning("These rules of the policy file have no effect: %s", ", ".join(unused))

    def is_admin(self, caller: Caller) -> bool:
        return self._check("context_is_admin", vars(caller), vars(caller))

    def allows(self, caller: Caller, rule: str, target: object = None) -> bool:
        """`target` is the record acted on. Without one, it is the caller's own project."""
        credentials = {**vars(caller), "is_admin": self.is_admin(caller)}
        fields = msgspec.structs.asdict(target) if isinstance(target, msgspec.Struct) else vars(target or caller)
        return self._check(rule, credentials, fields)

    def require(self, caller: Caller, rule: str, target: object = None) -> None:
        if request := origin.current.get():
            request.note_question(caller, rule, target)
        if not self.allows(caller, rule, target):
            roles = ", ".join(sorted(caller.roles)) or "none"
            raise ForbiddenError(f"The policy rule {rule} does not allow you this; your roles are: {roles}")

    def project_scope(self, caller: Caller, rule: str | None = None) -> str | None:
        """The project that the caller is held to; None for an admin whom `rule` lets into all of them."""
        return None if self.is_admin(caller) and (rule is None or self.allows(caller, rule)) else caller.project_id

    def require_driver_access(self, caller: Caller, driver: str, *, admins_only: bool) -> None:
        if admins_only and not self.is_admin(caller):
            raise ForbiddenError(
                f"Only admins may use the {driver} driver, as its clusters are no boundary between tenants; "
                f"the operator can allow others with the setting {driver}_allow_non_admins"
            )

    def _check(self, rule: str, credentials: Mapping[str, object], target: Mapping[str, object]) -> bool:
        return self._rules[rule].check(Inputs(credentials, target, self._rules))


def load(path: Path | None) -> Policy:
    try:
        # Every value is read as text, and given bytes the parser finds the encoding itself.
        overrides = (yaml.load(path.read_bytes(), yaml.BaseLoader) if path else None) or {}
        if not isinstance(overrides, dict):
            raise ValueError("it must be a map from rule names to rules")
        for name, text in overrides.items():
            if not isinstance(text, str):
                raise ValueError(f"the rule {name} must be one line of text")
        if path:
            _check_quoting(path)
        return Policy(overrides)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise MoorageError(f"Cannot use the policy in {path}: {' '.join(str(error).split())}") from None


def _check_quoting(path: Path) -> None:
    """YAML reads a bare ! (nobody) as an empty rule, which allows everybody."""
    for event in yaml.parse(path.read_bytes(), yaml.BaseLoader):
        is_bare = isinstance(event, yaml.ScalarEvent) and not (event.value or event.style)
        if is_bare and event.start_mark and event.start_mark.column:
            raise ValueError(f'the rule on line {event.start_mark.line + 1} is empty; write "!" or "@", in quotes')
