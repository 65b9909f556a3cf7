"""Writes a one-cluster kubeconfig, and tells whether one that we wrote still works."""

import base64
from datetime import timedelta
from typing import Any

import yaml

from moorage.pki import certificates

_MALFORMED = (yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError)


def render(name: str, server: str, ca: str, certificate: str, key: str) -> str:
    user = {"client-certificate-data": _encode(certificate), "client-key-data": _encode(key)}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": f"{name}-admin"}}],
        "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority-data": _encode(ca)}}],
        "users": [{"name": f"{name}-admin", "user": user}],
    }
    return yaml.safe_dump(document, sort_keys=False)


def works(text: bytes, name: str, server: str, ca: str, *, for_another: timedelta) -> bool:
    try:
        document = yaml.safe_load(text)
        cluster, user = _entry(document, "cluster", name), _entry(document, "user", f"{name}-admin")
        return (
            cluster["server"] == server
            and _decode(cluster["certificate-authority-data"]) == ca
            and certificates.is_trusted(
                _decode(user["client-certificate-data"]), _decode(user["client-key-data"]), ca, for_another
            )
        )
    except _MALFORMED:
        return False


def renew(old: bytes, new: str) -> str:
    """`new`, with whatever else the user has put in `old`: a default namespace, say, or other clusters."""
    fresh = yaml.safe_load(new)
    try:
        document = yaml.safe_load(old)
        for key in ("clusters", "users"):
            document[key] = [item for item in document[key] if item["name"] != fresh[key][0]["name"]] + fresh[key]
        _entry(document, "context", fresh["current-context"])
    except _MALFORMED:
        return new
    return yaml.safe_dump(document, sort_keys=False)


def _entry(document: Any, kind: str, name: str) -> Any:
    return {item["name"]: item[kind] for item in document[f"{kind}s"]}[name]


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _decode(data: str) -> str:
    return base64.b64decode(data).decode()
