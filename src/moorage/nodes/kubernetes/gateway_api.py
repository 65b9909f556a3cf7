"""Definitions of the Gateway API's kinds, so that it works with no download.

They have the defaults on which controllers rely, and check nothing. The official ones can be applied over them.
"""

from moorage.nodes.kubernetes.addons import Object

GROUP = "gateway.networking.k8s.io"


def _map(default: object = None, **fields: Object) -> Object:
    known = {"properties": fields} if fields else {}
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True, **known} | _default(default)


def _list(items: Object, default: object = None) -> Object:
    return {"type": "array", "items": items} | _default(default)


def _text(default: str) -> Object:
    return {"type": "string", "default": default}


def _default(value: object) -> Object:
    return {} if value is None else {"default": value}


def _route(**rule: Object) -> Object:
    backend = _map(group=_text(""), kind=_text("Service"), weight={"type": "integer", "default": 1})
    parent = _map(group=_text(GROUP), kind=_text("Gateway"))
    return _map(parentRefs=_list(parent), rules=_list(_map(backendRefs=_list(backend), **rule), [{}]))


def _specs() -> dict[tuple[str, str], Object]:
    exact = _map(type=_text("Exact"))
    path = _map({}, type=_text("PathPrefix"), value=_text("/"))
    filters = _list(_map(requestRedirect=_map(statusCode={"type": "integer", "default": 302})))
    listener = _map(
        allowedRoutes=_map({}, namespaces=_map({}, **{"from": _text("Same")}), kinds=_list(_map(group=_text(GROUP)))),
        tls=_map(mode=_text("Terminate"), certificateRefs=_list(_map(group=_text(""), kind=_text("Secret")))),
    )
    matches = _list(_map(path=path, headers=_list(exact), queryParams=_list(exact)), [{}])
    return {
        ("GatewayClass", "gatewayclasses"): _map(),
        ("Gateway", "gateways"): _map(listeners=_list(listener)),
        ("HTTPRoute", "httproutes"): _route(matches=matches, filters=filters),
        ("GRPCRoute", "grpcroutes"): _route(matches=_list(_map(method=exact, headers=_list(exact)))),
        ("TLSRoute", "tlsroutes"): _route(),
        ("ReferenceGrant", "referencegrants"): _map(),
        ("BackendTLSPolicy", "backendtlspolicies"): _map(),
    }


def definitions() -> list[Object]:
    return [_definition(kind, plural, spec) for (kind, plural), spec in _specs().items()]


def _definition(kind: str, plural: str, spec: Object) -> Object:
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": _map()}}}
    has_beta = kind in ("GatewayClass", "Gateway", "HTTPRoute", "ReferenceGrant")
    names = ("v1beta1", "v1") if kind == "ReferenceGrant" else ("v1", *["v1beta1"] * has_beta)
    versions = [
        {"name": name, "served": True, "storage": name == names[0], "schema": schema, "subresources": {"status": {}}}
        for name in names
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, abridged"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }
