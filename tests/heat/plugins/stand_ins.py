"""Loaded by Heat: resource types with the real ones' schemas, whose work the tests' own cloud does.

Any change to a property replaces the resource, which is stricter than Nova and Neutron are.
"""

import json
import os
import urllib.request

from heat.common import exception
from heat.engine import constraints, resource
from heat.engine.resources.openstack.cinder import volume
from heat.engine.resources.openstack.neutron import floatingip, net, port, router, security_group, subnet
from heat.engine.resources.openstack.nova import server
from heat.engine.resources.openstack.octavia import health_monitor, listener, loadbalancer, pool, pool_member
from stevedore import extension

_REAL = (volume, floatingip, net, port, router, security_group, subnet, server)
_REAL += (health_monitor, listener, loadbalancer, pool, pool_member)


def _ask(verb, **request):
    url = f"{os.environ['STAND_IN_CLOUD']}/{verb}"
    with urllib.request.urlopen(url, json.dumps(request).encode(), timeout=300) as reply:
        answer = json.load(reply)
    if "error" in answer:
        raise exception.Error(answer["error"])
    return answer


class StandIn(resource.Resource):
    def handle_create(self):
        made = _ask("create", type=self.type(), stack=self.stack.name, name=self.name, properties=dict(self.properties))
        self.resource_id_set(made["id"])
        self.data_set("attributes", json.dumps(made))

    def handle_delete(self):
        if self.resource_id:
            _ask("delete", id=self.resource_id)

    def _resolve_attribute(self, name):
        return json.loads(self.data().get("attributes", "{}")).get(name)


class Anything(constraints.BaseCustomConstraint):
    def validate(self, value, context):
        return True


def resource_mapping():
    return {
        name: type(
            real.__name__,
            (StandIn,),
            {"properties_schema": real.properties_schema, "attributes_schema": real.attributes_schema},
        )
        for module in _REAL
        for name, real in module.resource_mapping().items()
    }


def constraint_mapping():
    names = extension.ExtensionManager("heat.constraints").names()
    return {
        name: Anything for name in names if name.startswith(("nova.", "neutron.", "glance.", "octavia.", "cinder."))
    }
