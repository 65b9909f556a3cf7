"""A real Horizon on loopback, with the magnum-ui plug-in."""

import secrets
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from tests.support import cloud, tools
from tests.support.server import eventually, fetch, free_port

# The last lines do what copying the plug-in's `enabled` files into Horizon's tree would.
_SETTINGS = """\
SECRET_KEY = {key!r}
ALLOWED_HOSTS = ["127.0.0.1"]
OPENSTACK_KEYSTONE_URL = {keystone!r}
CACHES = {{"default": {{"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}}}
CACHES["default"]["OPTIONS"] = {{"MAX_ENTRIES": 100_000}}  # Cached templates would crowd out the session.
STATIC_ROOT = COMPRESS_ROOT = {static!r}
AVAILABLE_THEMES = [("default", "Default", "themes/default")]

import magnum_ui.enabled, openstack_dashboard.local.enabled
openstack_dashboard.local.enabled.__path__.extend(magnum_ui.enabled.__path__)
"""
_SERVE = """
import logging, sys, waitress
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core import management, wsgi
logging.basicConfig()
application = StaticFilesHandler(wsgi.get_wsgi_application())
management.call_command("collectstatic", interactive=False, link=True, verbosity=0)
waitress.serve(application, host="127.0.0.1", port=sys.argv[1], threads=8)
"""


class Cloud(cloud.Cloud):
    """Adds what Horizon asks of Glance and Neutron for its menus and forms."""

    def __init__(self, keystone, folder):
        super().__init__(keystone, folder)
        self.extensions = []
        for network in self.networks:
            subnets = [item["id"] for item in self.subnets if item["network_id"] == network["id"]]
            # Horizon sends ids, and the stand-in driver knows networks by their names.
            network |= {"id": network["name"], "subnets": subnets, "admin_state_up": True, "shared": False}
            network["tenant_id"] = network["project_id"]
        for subnet in self.subnets:
            subnet["ip_version"] = 4

    def call(self, method, service, path, query, body):
        if path == ["schemas", "image"]:
            return 200, {"name": "image", "properties": {}, "additionalProperties": True}
        return super().call(method, service, path, query, body)


@contextmanager
def running(folder, keystone):
    """Yields its URL."""
    (folder / "local").mkdir(parents=True)
    (folder / "local/__init__.py").touch()
    settings = _SETTINGS.format(key=secrets.token_hex(32), keystone=keystone.url, static=str(folder / "static"))
    (folder / "local/local_settings.py").write_text(settings)
    env = tools.variables(folder, DJANGO_SETTINGS_MODULE="openstack_dashboard.settings", PYTHONPATH=folder)
    port = free_port()
    url, command = f"http://127.0.0.1:{port}", [tools.environment("horizon") / "python", "-c", _SERVE, str(port)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(httpx2.TransportError):
            return fetch(f"{url}/auth/login/")

    try:
        assert eventually(answers, "Horizon to start").is_success, (folder / "log").read_text()
        yield url
    finally:
        process.kill()
        process.wait()
