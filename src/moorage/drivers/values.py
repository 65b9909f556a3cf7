"""Checks and converts the text of users' fields and labels. A converter's ValueError says what it wants."""

import ipaddress
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import combinations
from typing import Any, TypeVar
from urllib.parse import urlsplit

from moorage.drivers.contract import InvalidError, TemplateSpec

Value = TypeVar("Value")


def converted(origin: str, text: Any, convert: Callable[[Any], Value]) -> Value:
    """`origin` is like "The label x"."""
    try:
        return convert(text)
    except ValueError as wanted:
        raise InvalidError(f"{origin} must be {wanted}") from None


def refuse_unsupported(template: TemplateSpec, driver: str) -> None:
    """What no built-in driver does."""
    if template.tls_disabled:
        raise InvalidError(f"The {driver} driver always uses TLS; leave tls_disabled false")
    if template.registry_enabled:
        raise InvalidError(
            f"The {driver} driver runs no registry; leave registry_enabled false, and see insecure_registry"
        )


def check_apart(ranges: Mapping[str, str]) -> None:
    for (first, one), (second, other) in combinations(ranges.items(), 2):
        if ipaddress.ip_network(one).overlaps(ipaddress.ip_network(other)):
            raise InvalidError(f"{first} ({one}) and {second} ({other}) overlap; choose another range for one")


def boolean(value: object) -> bool:
    if (text := str(value).strip().lower()) not in ("true", "false"):
        raise ValueError(f"true or false, not {text!r}")
    return text == "true"


def cidr(text: str) -> str:
    try:
        return str(ipaddress.IPv4Network(text.strip()))
    except ValueError:
        raise ValueError(f"an IPv4 range such as 10.0.0.0/24, not {text!r}") from None


def if_range(text: str) -> str | None:
    """`fixed_network` once held a range, and now names a network."""
    return cidr(text) if re.fullmatch(r"[0-9.]+/[0-9]+", text) else None


def unless_range(text: str) -> str | None:
    return None if if_range(text) else line(text)


def prefix_length(text: str) -> str:
    if not re.fullmatch(r"[12][0-9]|30", text):
        raise ValueError(f"a number from 10 to 30, not {text!r}")
    return text


def addresses(text: str) -> str:
    try:
        return ",".join(str(ipaddress.IPv4Address(item.strip())) for item in text.split(","))
    except ValueError:
        raise ValueError(f"IPv4 addresses with commas between them, not {text!r}") from None


def line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("one line of text")
    return text


def url(text: str) -> str:
    """It may hold a password, so it is not repeated."""
    full = text if "://" in text else f"http://{text}"
    with suppress(ValueError):
        parts = urlsplit(full)
        has_host = parts.hostname and parts.port != 0
        if has_host and parts.scheme in ("http", "https", "socks5") and re.fullmatch(r"[!-~]+", full):
            return full
    raise ValueError("a URL of the form http://HOST:PORT")


def registry(text: str) -> str:
    if not (match := re.fullmatch(r"(?:https?://)?([A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]{1,5})?)(?:/\S*)?", text)):
        raise ValueError(f"of the form HOST or HOST:PORT, not {text!r}")
    return match[1]


def image_prefix(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:/-]*", text):
        raise ValueError(f"a registry and a path, such as registry.example/magnum/, not {text!r}")
    return text.rstrip("/") + "/"
