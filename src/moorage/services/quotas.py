"""How many clusters each project may have."""

from moorage.model.errors import ConflictError, ForbiddenError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.quota import Quota
from moorage.services.context import Context
from moorage.store.database import Transaction


def check_room(context: Context, tx: Transaction, project_id: str) -> None:
    """Called in the transaction that adds the cluster, this holds under concurrent creates."""
    used, limit = tx.quotas.use(project_id, context.default_quota)
    if used >= limit:
        raise ForbiddenError(
            f"The project has {used} clusters, and its quota is {limit}; delete one, or ask an admin to raise the quota"
        )


def get_quota(context: Context, caller: Caller, project: str) -> Quota:
    context.policy.require(caller, "quota:get")
    with context.database.read() as tx:
        project_id = own_or_admin(context, tx, caller, project)
        return tx.quotas.get(project_id) or Quota(project_id=project_id, hard_limit=context.default_quota)


def list_quotas(context: Context, caller: Caller, page: Page, *, all_projects: bool) -> list[Quota]:
    context.policy.require(caller, "quota:get_all")
    with context.database.read() as tx:
        return tx.quotas.page(context.policy.project_scope(caller) if all_projects else caller.project_id, page)


def create_quota(context: Context, caller: Caller, project: str, hard_limit: int) -> Quota:
    context.policy.require(caller, "quota:create")
    project_id = existing_project(context, caller, project)
    with context.database.write() as tx:
        if tx.quotas.get(project_id):
            raise ConflictError(f"The project {project} already has a quota; update that one")
        return tx.quotas.put(project_id, hard_limit)


def update_quota(context: Context, caller: Caller, project: str, hard_limit: int) -> Quota:
    context.policy.require(caller, "quota:update")
    with context.database.write() as tx:
        return tx.quotas.put(_stored(context, tx, project), hard_limit)


def delete_quota(context: Context, caller: Caller, project: str) -> None:
    context.policy.require(caller, "quota:delete")
    with context.database.write() as tx:
        tx.quotas.delete(_stored(context, tx, project))


def existing_project(context: Context, caller: Caller, project: str) -> str:
    """The project's id. Raises NotFoundError if there is no such project."""
    if context.keystone:
        found = project if context.keystone.has_project(caller, project) else None
    else:
        with context.database.read() as tx:
            found = tx.identity.project_id(project)
    if not found:
        raise NotFoundError(f"There is no project {project!r}")
    return found


def own_or_admin(context: Context, tx: Transaction, caller: Caller, project: str) -> str:
    """The project's id, if the caller may see its figures."""
    project_id = _project_id(context, tx, project)
    if context.policy.project_scope(caller) not in (None, project_id):
        raise ForbiddenError("Only an admin may see the figures of another project")
    return project_id


def _project_id(context: Context, tx: Transaction, project: str) -> str:
    """A built-in project may be given by name."""
    return project if context.keystone else tx.identity.project_id(project) or project


def _stored(context: Context, tx: Transaction, project: str) -> str:
    if quota := tx.quotas.get(_project_id(context, tx, project)):
        return quota.project_id
    raise NotFoundError(f"No quota is stored for the project {project!r}; the default is {context.default_quota}")
