"""JSON patch as Magnum's clients send it, which is looser than RFC 6902."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Body
from pydantic import BaseModel, Field, ValidationError

from moorage.api.magnum import patch_text
from moorage.api.validation import explain
from moorage.model.errors import InvalidError

_MAPS = ("labels", "node_labels", "health_status_reason", "properties")
_LISTS = ("node_taints",)


class PatchStep(BaseModel, extra="forbid"):
    op: Literal["add", "replace", "remove", "move"]
    path: str = Field(pattern=r"^/[^/]", max_length=600, examples=["/labels/team"])
    value: Any = Field(None, description="A map or a list may also be sent as text")
    source: str | None = Field(None, alias="from", description="Only for openstacksdk's move of /uuid to /id")


Patch = Annotated[list[PatchStep], Body(max_length=1000)]


@dataclass(frozen=True)
class Patchable:
    schema: type[BaseModel]
    """Has the fields that may change. `remove` gives a field its default."""
    kept: Collection[str] = ()
    """Those that may not be removed."""
    hints: Mapping[str, str] | None = None
    """What to do instead, for fields that may not change."""

    def apply(self, patch: Sequence[PatchStep], record: Mapping[str, Any]) -> dict[str, Any]:
        """The new values of the fields that the patch touches."""
        values = {name: record[name] for name in self.schema.model_fields}
        touched = set()
        for step in patch:
            name, slash, key = step.path[1:].partition("/")
            # openstacksdk, updating by a bare id, renames or adds that id.
            if name == "id" and (step.source == "/uuid" or step.op != "move") and _names(step.value, record):
                continue
            self._check(step, name)
            if slash:
                values[name] = _with_key(values[name], step, name, key)
            else:
                values[name] = self._whole(step, name)
            touched.add(name)
        try:
            return self.schema.model_validate(values).model_dump(include=touched)
        except ValidationError as error:
            raise InvalidError(explain({**item, "loc": ("body", *item["loc"])} for item in error.errors())) from None

    def _check(self, step: PatchStep, name: str) -> None:
        if step.op == "move" or step.source is not None:
            raise InvalidError("A patch may add, replace and remove, but not move")
        if name not in self.schema.model_fields:
            hint = (self.hints or {}).get(name) or f"these can: {', '.join(self.schema.model_fields)}"
            raise InvalidError(f"The field {name!r} cannot be patched; {hint}")
        if step.op != "remove" and "value" not in step.model_fields_set:
            raise InvalidError(f"To {step.op} {step.path}, the patch needs a value")

    def _whole(self, step: PatchStep, name: str) -> object:
        if step.op == "remove" or step.value is None:
            field = self.schema.model_fields[name]
            if name in self.kept or field.is_required():
                raise InvalidError(f"The field {name} can be replaced, but not removed")
            return field.get_default(call_default_factory=True)
        if name in (*_MAPS, *_LISTS) and isinstance(step.value, str):
            try:
                return patch_text.structure(step.value) if step.value else [] if name in _LISTS else {}
            except ValueError as error:
                raise InvalidError(f"The value for {name} cannot be read: {error}") from None
        return step.value


def _names(value: object, record: Mapping[str, Any]) -> bool:
    return value in (None, record["uuid"], record["name"])


def _with_key(old: object, step: PatchStep, name: str, escaped: str) -> dict[str, object]:
    """The CLI does not escape a key's slashes, so all the rest of the path is the key."""
    if name not in _MAPS or not isinstance(old, dict):
        raise InvalidError(f"The field {name} has no parts; patch /{name} as a whole")
    key = escaped.replace("~1", "/").replace("~0", "~")
    if step.op != "remove":
        return {**old, key: step.value}
    if key not in old:
        raise InvalidError(f"There is no key {key!r} in {name} to remove")
    return {other: value for other, value in old.items() if other != key}
