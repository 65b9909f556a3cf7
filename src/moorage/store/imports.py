from typing import Literal

import sqlalchemy as sa

from moorage.store import queries
from moorage.store.tables import clusters, imports

Kind = Literal["template", "quota"]


class Imports(queries.Repository):
    """What came from Magnum. A template is known by its UUID, and a quota by its project's id."""

    def note(self, kind: Kind, key: str) -> None:
        self.forget(kind, key)
        self._execute(imports.insert(), {"kind": kind, "key": key})

    def forget(self, kind: Kind, key: str) -> None:
        self._execute(imports.delete().filter_by(kind=kind, key=key))

    def keys(self, kind: Kind) -> list[str]:
        return list(self._connection.scalars(sa.select(imports.c.key).filter_by(kind=kind)))

    def cluster_ids(self) -> list[str]:
        query = sa.select(clusters.c.uuid).where(clusters.c.imported_from.is_not(None)).order_by(clusters.c.id)
        return list(self._connection.scalars(query))
