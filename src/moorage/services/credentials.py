"""A cluster's cloud credential can be made only during a request, while there is the caller's token."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.drivers.contract import Driver
from moorage.model.cluster import Cluster
from moorage.model.credentials import Credential
from moorage.model.errors import MoorageError
from moorage.model.identity import Caller

log = logging.getLogger(__name__)


@contextmanager
def issued(driver: Driver, cluster: Cluster, caller: Caller) -> Iterator[Credential | None]:
    """It is revoked again if the request is refused after all."""
    credential = driver.issue_credential(cluster, caller)
    try:
        yield credential
    except BaseException:
        try:
            if credential:
                driver.revoke_credential(credential)
        except MoorageError as error:
            log.warning("A refused request has left the credential %s behind: %s", credential and credential.id, error)
        raise
