import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime

from moorage.model.changes import Fields
from moorage.model.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.template import Image, Template, TemplateSpec
from moorage.operations.engine.kind import kind_of
from moorage.services import label_warnings, names
from moorage.services.context import Context, made_up_name
from moorage.store.database import Transaction

# Built-in templates have the same UUID on every server.
_BUILTIN_NAMESPACE = uuid.UUID("6d6f6f72-6167-4500-8000-74656d706c74")


def create_template(context: Context, caller: Caller, spec: TemplateSpec, chosen_uuid: str | None = None) -> Template:
    _admit(context, caller, spec)
    return _add(context, caller, spec, chosen_uuid or str(uuid.uuid4()))


def check_template(context: Context, caller: Caller, spec: TemplateSpec) -> None:
    """Raises what a create would, and makes nothing."""
    _admit(context, caller, spec)
    _check(context, caller, spec)


def ensure_builtin_templates(context: Context, admin: Caller) -> None:
    for builtin_id, spec in _builtins(context).items():
        with context.database.read() as tx:
            exists = bool(tx.templates.find(builtin_id))
        if not exists:
            with suppress(ConflictError):  # Another replica was first.
                _add(context, admin, spec, builtin_id)


def list_templates(context: Context, caller: Caller, page: Page, *, whole: bool) -> list[Template]:
    rule = "clustertemplate:detail" if whole else "clustertemplate:get_all"
    context.policy.require(caller, rule)
    with context.database.read() as tx:
        return tx.templates.page(context.policy.project_scope(caller, f"{rule}_all_projects"), page)


def get_template(context: Context, caller: Caller, reference: str) -> Template:
    with context.database.read() as tx:
        template = context.find_template(tx, caller, reference, "clustertemplate:get_one_all_projects")
    context.policy.require(caller, "clustertemplate:get", None if template.public else template)
    return template


def update_template(context: Context, caller: Caller, reference: str, edit: Callable[[Template], Fields]) -> Template:
    """`edit` gives the fields to set, from the record as it stands."""
    while True:
        with context.database.read() as tx:
            before = patchable_template(context, tx, caller, reference)
        changed = {name: value for name, value in edit(before).items() if value != getattr(before, name)}
        if not changed:
            return before
        names.check(changed.get("name"))
        if changed.keys() & {"public", "hidden"}:
            context.policy.require(caller, "clustertemplate:publish")
        after = replace(before, **changed, updated_at=datetime.now(UTC))
        shaping = sorted(changed.keys() - {"name", "tags", "hidden", *(["public"] if after.public else [])})
        if shaping:
            # A check may be slow, so it runs before the write, which makes others wait.
            driver, image = _check(context, caller, after)
            after = replace(after, driver=driver, cluster_distro=image.os, coe_version=image.coe_version)
        with context.database.write() as tx:
            if tx.templates.find(before.uuid) == [before]:
                if shaping:
                    check_unused(context, tx, before, f"its {shaping[0]} cannot be changed")
                tx.templates.save(after)
                return after


def delete_template(context: Context, caller: Caller, reference: str) -> None:
    all_projects_rule = "clustertemplate:delete_all_projects"
    with context.database.write() as tx:
        template = context.find_template(tx, caller, reference, all_projects_rule)
        context.policy.require(caller, "clustertemplate:delete", template)
        _check_owner(context, caller, template, all_projects_rule)
        check_unused(context, tx, template, "it cannot be deleted")
        tx.templates.delete(template.uuid)


def _admit(context: Context, caller: Caller, spec: TemplateSpec) -> None:
    context.policy.require(caller, "clustertemplate:create")
    if spec.public or spec.hidden:
        context.policy.require(caller, "clustertemplate:publish")
    names.check(spec.name)


def _add(context: Context, owner: Caller, spec: TemplateSpec, template_id: str) -> Template:
    driver, image = _check(context, owner, spec)
    template = Template(
        **asdict(replace(spec, name=spec.name or made_up_name("template"), driver=driver)),
        cluster_distro=image.os,
        coe_version=image.coe_version,
        uuid=template_id,
        project_id=owner.project_id,
        user_id=owner.user_id,
        created_at=datetime.now(UTC),
    )
    with context.database.write() as tx:
        if tx.templates.find(template.uuid):
            raise ConflictError(f"A cluster template with the UUID {template.uuid} already exists")
        tx.templates.add(template)
    return template


def _check(context: Context, caller: Caller, spec: TemplateSpec) -> tuple[str, Image]:
    """Its driver, and what that knows of its image."""
    if spec.docker_storage_driver == "devicemapper" and (spec.docker_volume_size or 0) < 3:
        raise InvalidError("The docker_storage_driver devicemapper needs a docker_volume_size of 3 or more")
    driver, image = context.drivers.choose(spec, caller)
    label_warnings.check(context.drivers.get(driver), replace(spec, driver=driver), spec.labels, {})
    context.drivers.get(driver).check_template(spec, caller)
    return driver, image


def patchable_template(context: Context, tx: Transaction, caller: Caller, reference: str) -> Template:
    all_projects_rule = "clustertemplate:update_all_projects"
    template = context.find_template(tx, caller, reference, all_projects_rule)
    if template.project_id != caller.project_id and not template.public:
        raise NotFoundError(f"There is no cluster template {reference!r} in your project")
    context.policy.require(caller, "clustertemplate:update", template)
    _check_owner(context, caller, template, all_projects_rule)
    return template


def _check_owner(context: Context, caller: Caller, template: Template, all_projects_rule: str) -> None:
    if context.policy.project_scope(caller, all_projects_rule) not in (None, template.project_id):
        raise ForbiddenError(f"The cluster template {template.name} belongs to another project")


def check_unused(context: Context, tx: Transaction, template: Template, consequence: str) -> None:
    if template.uuid in _builtins(context):
        raise InvalidError(f"The cluster template {template.name} is built in, so {consequence}")
    if any(kind_of(item).uses_template(template.uuid) for item in tx.operations.unfinished()):
        raise InvalidError(f"An upgrade is using the cluster template {template.name}, so {consequence}")
    if owners := tx.clusters.names_using(template.uuid):
        # A public template may serve other projects, whose clusters are theirs to know of.
        own = [name for name, project_id in owners if project_id == template.project_id]
        users = ", ".join([*own[:10], *(["those of other projects"] if len(own) < len(owners) else [])])
        raise InvalidError(
            f"The cluster template {template.name} is in use, so {consequence}; first delete its clusters: {users}"
        )


def _builtins(context: Context) -> dict[str, TemplateSpec]:
    return {
        str(uuid.uuid5(_BUILTIN_NAMESPACE, f"{name}/{spec.name}")): replace(spec, driver=name)
        for name, driver in context.drivers.enabled.items()
        for spec in driver.builtin_templates()
    }
