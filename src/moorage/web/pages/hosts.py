"""Users' own servers and their pools, for admins."""

from starlette.responses import Response

from moorage.drivers.hosts.records import DEFAULT_POOL
from moorage.drivers.hosts.ssh import Login
from moorage.model.errors import NotFoundError
from moorage.services import dashboard, hosts
from moorage.web.forms import Form
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
_NAME_ADVICE = "Use up to 50 small letters, digits and dashes"
_LONGEST_KEY = 20_000


@pages.at("/hosts")
def list_hosts(request: PageRequest) -> Response:
    context, caller = request.context, request.caller
    found = sorted(hosts.list_hosts(context, caller), key=lambda host: host.name)
    return request.render(
        "hosts.html",
        hosts=found,
        state_of=hosts.state_of,
        clusters=dashboard.clusters_by_uuid(context, caller, {host.cluster for host in found if host.cluster}),
        pools=hosts.list_pools(context, caller),
    )


@pages.at("/new-host", "GET POST", slow=True)
def add(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "host:create")
    if request.is_post:
        login = _login(form)
        name = form.matching("name", hosts.NAME_PATTERN, 50, _NAME_ADVICE, "") or None
        pool = form.matching("pool", hosts.NAME_PATTERN, 50, _NAME_ADVICE, DEFAULT_POOL)
        if not form.errors:
            with form.catching(
                name="already a host", host_key="The host key of| shows the ", private_key="private key"
            ):
                host = hosts.add_host(context, caller, login, name=name, pool=pool, sudo=None, node_address=None)
                return request.redirect(f"/hosts/{host.name}")
    else:
        form.values = {"user": "root", "port": "22", "pool": DEFAULT_POOL}
    form.values.pop("private_key", None)  # Like a password, it is never sent back.
    return request.render("new_host.html")


@pages.at("/hosts/{subject}", "GET POST", slow=True)
def show_or_check(request: PageRequest) -> Response:
    context, caller = request.context, request.caller
    if request.is_post:
        return request.redirect(f"/hosts/{hosts.check_host(context, caller, request.subject).name}")
    host = hosts.get_host(context, caller, request.subject)
    cluster = dashboard.clusters_by_uuid(context, caller, [host.cluster or ""]).get(host.cluster or "")
    return request.render("host.html", host=host, state=hosts.state_of(host), cluster=cluster)


@pages.at("/hosts/{subject}/remove", "GET POST", slow=True)
def remove(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "host:delete")
    host = hosts.get_host(context, caller, request.subject)
    if request.is_post:
        with form.catching(force="or force it"):
            hosts.remove_host(context, caller, host.name, force=form.flag("force"))
            return request.redirect("/hosts")
    else:
        form.values = {}
    return request.render("remove_host.html", host=host)


@pages.at("/pools/{subject}", "GET POST", slow=True)
def lend_or_reclaim(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "pool:lend")
    if request.is_post:
        with form.catching(project="no project"):
            if taken := form.text("reclaim"):
                hosts.reclaim_pool(context, caller, request.subject, taken)
            elif (project := form.text("project", "Enter a project")) and not form.errors:
                hosts.lend_pool(context, caller, request.subject, project)
        if not form.errors:
            return request.redirect(f"/pools/{request.subject}")
    if not (found := [pool for pool in hosts.list_pools(context, caller) if pool.name == request.subject]):
        raise NotFoundError(f"There is no pool {request.subject!r}")
    return request.render("pool.html", pool=found[0])


def _login(form: Form) -> Login:
    if not 0 < len(key := form.raw("private_key").strip()) <= _LONGEST_KEY:
        form.errors["private_key"] = "Paste the private key to log in with"
    return Login(
        address=form.matching("address", hosts.ADDRESS_PATTERN, 253, "Enter a host name or an IPv4 address"),
        user=form.matching("user", hosts.USER_PATTERN, 64, "Enter a user's name"),
        port=form.number("port", 1, 65535),
        private_key=f"{key}\n",
        host_key=form.matching("host_key", "[ -~]+", 4096, "Enter a public key or its fingerprint", "") or None,
    )
