from tests.support.local_fixtures import client, server

__all__ = ["client", "server"]
