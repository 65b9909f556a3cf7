"""Container image names, in the full form under which a node looks them up."""

import re

from moorage.model.errors import InvalidError

_HOST = re.compile(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]+)?")
_PATH = re.compile(r"[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


def full_image_name(name: str) -> str:
    """Docker's rules: `app` is `docker.io/library/app:latest`."""
    first, slash, rest = name.partition("/")
    names_host = bool(slash) and (first == "localhost" or "." in first or ":" in first)
    host, rest = (first, rest) if names_host else ("docker.io", name)
    path, colon, tag = rest.partition(":")
    tag = tag if colon else "latest"
    if not (_HOST.fullmatch(host) and _PATH.fullmatch(path) and _TAG.fullmatch(tag)):
        raise InvalidError(f"{name!r} is not an image name; one looks like registry/app:tag, in lower case")
    if host == "docker.io" and "/" not in path:
        path = f"library/{path}"
    return f"{host}/{path}:{tag}"
