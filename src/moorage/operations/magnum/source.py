"""What magnum.conf says of where Magnum keeps things."""

import configparser
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moorage.model.errors import MoorageError

STORES = ("barbican", "x509keypair", "local")
_LOGIN = (
    *("auth_url", "username", "user_id", "password", "user_domain_name", "user_domain_id"),
    *("project_name", "project_id", "project_domain_name", "project_domain_id"),
)
_OLD_NAMES = {
    "www_authenticate_uri": "auth_url",
    "auth_uri": "auth_url",
    "admin_user": "username",
    "admin_password": "password",
    "admin_tenant_name": "project_name",
}


@dataclass(frozen=True, kw_only=True)
class Source:
    """Each imported cluster keeps one in its state, for its delete. So this is a stored format."""

    database_url: str = field(repr=False)
    certificate_store: str
    storage_path: str
    login: Mapping[str, str] = field(repr=False)
    """Magnum's own account, which owns what is in Barbican."""
    namespace_prefix: str


def read(paths: Sequence[Path], database_url: str | None = None) -> Source:
    """Later files count before earlier ones, as in Magnum."""
    parser = configparser.ConfigParser(strict=False, interpolation=None, default_section="\0")
    for path in paths:
        try:
            parser.read_string(path.read_text(encoding="utf-8-sig"), str(path))
        except UnicodeDecodeError:
            raise MoorageError(f"{path} is not UTF-8 text; save it as that") from None
        except OSError as error:
            raise MoorageError(f"Cannot read {path}: {error.strerror}; name Magnum's settings with --config") from None
        except configparser.Error as error:  # Its own message quotes the line, which may hold a password.
            line = getattr(error, "lineno", None) or getattr(error, "errors", [["?"]])[0][0]
            raise MoorageError(f"Line {line} of {path} is neither a [section] nor NAME = VALUE within one") from None

    def section(name: str) -> dict[str, str]:
        found = (parser[title].items() for title in parser.sections() if title.lower() == name)
        return {key: _value(text) for items in found for key, text in items if text}

    if not (url := database_url or section("database").get("connection")):
        raise MoorageError(f"{paths[-1]} has no connection in its section [database]; give one with --database-url")
    certificates = section("certificates")
    if (store := certificates.get("cert_manager_type", STORES[0])) not in STORES:
        raise MoorageError(f"Magnum's cert_manager_type is {store!r}; Moorage can read {', '.join(STORES)}")
    own, shared = section("keystone_auth"), section("keystone_authtoken")
    return Source(
        database_url=url,
        certificate_store=store,
        storage_path=certificates.get("storage_path", "/var/lib/magnum/certificates"),
        login=_login(own if "password" in own else shared) if store == "barbican" else {},
        namespace_prefix=section("capi_helm").get("namespace_prefix", "magnum"),
    )


def _value(text: str) -> str:
    """oslo.config takes quotes off, and reads $$ as $."""
    return re.sub(r"[$\\]\$", "$", re.sub(r"""^(["'])(.*)\1$""", r"\2", text))


def _login(section: Mapping[str, str]) -> dict[str, str]:
    login = {new: section[old] for old, new in _OLD_NAMES.items() if old in section}
    login |= {name: section[name] for name in _LOGIN if name in section}
    if not {"auth_url", "password"} <= login.keys():
        raise MoorageError("Barbican needs Magnum's account, and [keystone_auth] has no auth_url with a password")
    for owner in ("user", "project"):
        if not login.keys() & {f"{owner}_id", f"{owner}_domain_name", f"{owner}_domain_id"}:
            login[f"{owner}_domain_id"] = "default"
    return login | {"auth_url": login["auth_url"].rstrip("/").removesuffix("/v3") + "/v3"}
