from collections.abc import Mapping

from moorage.drivers.contract import Capability
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.services import admission
from moorage.services.context import Context


def read_logs(context: Context, caller: Caller, reference: str, node: str, lines: int) -> Mapping[str, str]:
    """By program."""
    cluster = admission.find(context, caller, reference, "cluster:get_logs")
    driver = context.driver_for(caller, cluster.driver)
    if Capability.LOGS not in driver.capabilities:
        raise InvalidError(f"The driver {cluster.driver} cannot read a node's logs; try: kubectl debug node/{node}")
    if not context.replica.can_reach(cluster.host):
        raise InvalidError(f"The cluster {cluster.name} runs on {cluster.host}; ask the server there")
    target = context.read_target(cluster)
    if node not in (names := [machine.name for machine in driver.observe(target).machines]):
        raise NotFoundError(
            f"The cluster {cluster.name} has no node {node!r}; it has {', '.join(names[:20]) or 'none'}"
        )
    return driver.logs(target, node, lines)
