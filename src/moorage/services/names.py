"""A name stands for its record in the API's paths, so a new one must be able to. Stored ones still work by UUID."""

from moorage.model.errors import InvalidError
from moorage.model.lookup import as_uuid


def check(name: str | None, *, has_detail_route: bool = True) -> None:
    """`has_detail_route` is for the kinds of which /detail is the whole listing."""
    causes = {
        "holds a slash": "/" in (name or ""),
        "is only dots": name and not name.strip("."),
        "is shaped like a UUID": as_uuid(name or ""),
        "is the address of a listing": has_detail_route and name == "detail",
    }
    if cause := next((cause for cause, applies in causes.items() if applies), None):
        raise InvalidError(f"The name {name!r} {cause}, so it could not be looked up; choose another")
