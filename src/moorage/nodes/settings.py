"""What a cluster's labels set on its nodes: the programs' flags, and the registries."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

from moorage.model import shaping
from moorage.model.errors import InvalidError

OPTION_LABELS = {
    "kube-apiserver": "kubeapi_options",
    "kube-controller-manager": "kubecontroller_options",
    "kube-scheduler": "kubescheduler_options",
    "kubelet": "kubelet_options",
    "kube-proxy": "kubeproxy_options",
}
NODE_LABELS = shaping.LABELS - {shaping.MOUNTS}
LISTS = ("feature-gates", "node-labels", "enable-admission-plugins")
"""A user's entries are added to ours."""
# Moorage could no longer reach, or tell apart, a node that had other values.
_OURS = {
    "kubeconfig",
    "hostname-override",
    "node-ip",
    "secure-port",
    "etcd-servers",
    "client-ca-file",
    "cloud-provider",
}
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}(?::(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}))?"
_MOST_REGISTRIES = 50


@dataclass(frozen=True)
class NodeSettings:
    flags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By a program's name."""
    insecure_registries: Mapping[str, str] = field(default_factory=dict)
    """By name, the address at which nodes call each."""
    mirrors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By a registry's name, the URLs to try before it."""

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "NodeSettings":
        """Raises InvalidError for a label that cannot be read."""
        flags = {program: _options(key, labels.get(key, "")) for program, key in OPTION_LABELS.items()}
        oidc = {f"oidc-{name.replace('_', '-')}": labels.get(f"oidc_{name}", "").strip() for name in shaping.OIDC}
        if any(oidc.values()) and not (oidc["oidc-issuer-url"].startswith("https://") and oidc["oidc-client-id"]):
            raise InvalidError(
                "The oidc_ labels need both an oidc_issuer_url that starts with https:// and oidc_client_id"
            )
        own = flags["kube-apiserver"].get("enable-admission-plugins", "")
        plug_ins = {"enable-admission-plugins": ",".join(items(f"{labels.get('admission_control_list', '')},{own}"))}
        flags["kube-apiserver"] |= {name: text for name, text in (oidc | plug_ins).items() if text}

        insecure = _matches(labels, "insecure_registries", rf"(?:https?://)?({_HOST})/?", "HOST:PORT")
        mirrors: dict[str, tuple[str, ...]] = {}
        for match in _matches(labels, "registry_mirrors", rf"({_HOST})=(https?://{_HOST}[\w./-]*)", "REGISTRY=URL"):
            mirrors[match[1]] = (*mirrors.get(match[1], ()), match[2].rstrip("/"))
        given = {program: found for program, found in flags.items() if found}
        return cls(given, {match[1]: match[1] for match in insecure}, mirrors)


def items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,\n]", text) if item.strip()]


def parse_flags(text: str) -> dict[str, str]:
    """A program's options as Magnum's labels give them: `--name=value`, `--name value` or `--name`."""
    found: dict[str, str] = {}
    bare = None
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("options whose quotes are all closed") from None
    for word in words:
        if match := re.fullmatch(r"--([a-z0-9][a-z0-9-]*)(=(.*))?", word, re.DOTALL):
            if match[1] in found:
                raise ValueError(f"options that are each given once, unlike --{match[1]}")
            found[match[1]], bare = (match[3], None) if match[2] else ("true", match[1])
        elif bare and not word.startswith("--"):
            found[bare], bare = word, None
        else:
            raise ValueError(f"options such as --name=value, not {word!r}")
    return found


def _options(key: str, text: str) -> dict[str, str]:
    try:
        found = parse_flags(text)
    except ValueError as wanted:
        raise InvalidError(f"The label {key} must be {wanted}") from None
    for name in found.keys() & _OURS:
        raise InvalidError(f"The label {key} may not set --{name}, which Moorage sets")
    return found


def _matches(labels: Mapping[str, str], key: str, pattern: str, form: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    for item in items(labels.get(key, "")):
        if not (match := re.fullmatch(pattern, item)) or len(found) >= _MOST_REGISTRIES:
            raise InvalidError(f"The label {key} must be up to {_MOST_REGISTRIES} of {form}, with commas; not {item!r}")
        found.append(match)
    return found
