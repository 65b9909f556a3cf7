import uuid
from dataclasses import asdict, replace
from datetime import UTC, datetime

from moorage.auth import policy
from moorage.model.errors import ConflictError, ForbiddenError, InvalidError
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.template import Template, TemplateSpec
from moorage.services.context import Context, find_template, made_up_name

# Built-in templates have the same UUID on every server.
_BUILTIN_NAMESPACE = uuid.UUID("6d6f6f72-6167-4500-8000-74656d706c74")


def create_template(context: Context, caller: Caller, spec: TemplateSpec, chosen_uuid: str | None = None) -> Template:
    policy.require(caller, "clustertemplate:create")
    if spec.public or spec.hidden:
        policy.require(caller, "clustertemplate:publish")
    if spec.docker_storage_driver == "devicemapper" and (spec.docker_volume_size or 0) < 3:
        raise InvalidError("The docker_storage_driver devicemapper needs a docker_volume_size of 3 or more")
    driver, kind = context.drivers.choose(spec)
    context.drivers.get(driver).check_template(spec)
    template = Template(
        **asdict(replace(spec, name=spec.name or made_up_name("template"), driver=driver)),
        cluster_distro=kind.os,
        uuid=chosen_uuid or str(uuid.uuid4()),
        project_id=caller.project_id,
        user_id=caller.user_id,
        created_at=datetime.now(UTC),
    )
    with context.database.write() as tx:
        if tx.templates.find(template.uuid):
            raise ConflictError(f"A cluster template with the UUID {template.uuid} already exists")
        tx.templates.add(template)
    return template


def ensure_builtin_templates(context: Context, admin: Caller) -> None:
    for builtin_id, spec in _builtins(context).items():
        with context.database.read() as tx:
            exists = bool(tx.templates.find(builtin_id))
        if not exists:
            create_template(context, admin, spec, builtin_id)


def list_templates(context: Context, caller: Caller, page: Page) -> list[Template]:
    policy.require(caller, "clustertemplate:get_all")
    with context.database.read() as tx:
        return tx.templates.page(policy.reach(caller), page)


def get_template(context: Context, caller: Caller, reference: str) -> Template:
    policy.require(caller, "clustertemplate:get")
    with context.database.read() as tx:
        return find_template(tx, caller, reference)


def delete_template(context: Context, caller: Caller, reference: str) -> None:
    policy.require(caller, "clustertemplate:delete")
    with context.database.write() as tx:
        template = find_template(tx, caller, reference)
        if policy.reach(caller) not in (None, template.project_id):
            raise ForbiddenError(f"The cluster template {template.name} belongs to another project")
        if template.uuid in _builtins(context):
            raise InvalidError(f"The cluster template {template.name} is built in, and cannot be deleted")
        if users := tx.clusters.names_using(template.uuid):
            raise InvalidError(
                f"The cluster template {template.name} is in use; first delete its clusters: {', '.join(users[:10])}"
            )
        tx.templates.delete(template.uuid)


def _builtins(context: Context) -> dict[str, TemplateSpec]:
    return {
        str(uuid.uuid5(_BUILTIN_NAMESPACE, f"{name}/{spec.name}")): replace(spec, driver=name)
        for name, driver in context.drivers.enabled.items()
        for spec in driver.builtin_templates()
    }
