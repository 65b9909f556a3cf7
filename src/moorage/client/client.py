import os
from typing import Self

from moorage.client.clusters import Clusters
from moorage.client.connection import Connection
from moorage.client.operations import Operations
from moorage.client.templates import Templates
from moorage.model.errors import MoorageError


class Client:
    """Wherever a cluster or a template is named, its UUID will do as well."""

    def __init__(self, url: str, token: str, *, timeout: float = 60) -> None:
        """`timeout` is the seconds allowed to one request, not to a wait."""
        self._connection = Connection(url, token, timeout)
        self.templates = Templates(self._connection)
        self.operations = Operations(self._connection)
        self.clusters = Clusters(self._connection, self.operations)

    @classmethod
    def from_environment(cls) -> Self:
        """The server of MOORAGE_URL and MOORAGE_TOKEN."""
        url, token = os.environ.get("MOORAGE_URL"), os.environ.get("MOORAGE_TOKEN")
        if not (url and token):
            raise MoorageError('MOORAGE_URL and MOORAGE_TOKEN are not both set; run: eval "$(moorage env)"')
        return cls(url, token)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
