"""Discovery services. The public ones have gone, so none is called unless the operator names it."""

import httpx2

from moorage.drivers import values
from moorage.model.errors import MoorageError, UnavailableError


def fill(url_format: str, name: str, value: object) -> str:
    """Magnum's own formats, such as %(size)d, work too."""
    for placeholder in (f"{{{name}}}", f"%({name})d", f"%({name})s"):
        url_format = url_format.replace(placeholder, str(value))
    return url_format


def ask_etcd_service(url_format: str, masters: int) -> str:
    service = "The discovery service of the setting heat_etcd_discovery_url"
    try:
        reply = httpx2.get(fill(url_format, "size", masters), timeout=30)
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
        raise MoorageError(f"{service} has a faulty URL: {error}") from None
    except httpx2.HTTPError as error:
        raise UnavailableError(f"{service} does not answer ({error})") from None
    if not reply.is_success:
        raise MoorageError(f"{service} answered {reply.status_code}")
    if not reply.text.strip():
        raise MoorageError(f"{service} gave an empty reply")
    try:
        return values.url(reply.text.strip() if "://" in reply.text else "")
    except ValueError:
        raise MoorageError(f"{service} did not reply with a URL") from None
