"""The peer: Magnum 23.0.0 with one gunicorn worker, on SQLite, and with no token check."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import tools
from tests.support.server import eventually, free_port

HEADERS = {"X-Project-Id": "bench", "X-User-Id": "bench", "X-Roles": "member,reader"}
_SETTINGS = """\
[DEFAULT]
transport_url = fake://
[api]
api_paste_config = {folder}/paste.ini
[database]
connection = sqlite:///{folder}/magnum.db
sqlite_synchronous = false
[certificates]
cert_manager_type = x509keypair
"""
_PASTE = """\
[pipeline:main]
pipeline = request_id api_v1
[app:api_v1]
paste.app_factory = magnum.api.app:app_factory
[filter:request_id]
paste.filter_factory = oslo_middleware:RequestId.factory
"""
_APPLICATION = """
import sys
sys.argv[1:] = ["--config-file", "magnum.conf"]
from magnum.wsgi.api import application
"""
_SEED = """
import json, sys
from magnum.common import service
service.prepare_service(["seed", "--config-file", "magnum.conf"])
from magnum.db import api
from magnum.db.sqlalchemy import models
import sqlalchemy
models.Base.metadata.create_all(sqlalchemy.create_engine("sqlite:///magnum.db"))
database, labels = api.get_instance(), json.loads(sys.argv[2])
owner = {"project_id": "bench", "user_id": "bench"}
template = database.create_cluster_template(
    {"name": "bench", "coe": "kubernetes", "image_id": "ubuntu", "labels": labels, **owner}
)
for index in range(int(sys.argv[1])):
    shared = {"labels": labels, "status": "CREATE_COMPLETE", "flavor_id": "m1.small", "project_id": "bench"}
    cluster = database.create_cluster({"name": f"c{index}", "cluster_template_id": template.uuid, **shared, **owner})
    for role, count in (("master", 1), ("worker", 3)):
        addresses = [f"192.0.2.{number}" for number in range(count)]
        group = {"name": f"default-{role}", "role": role, "node_count": count, "node_addresses": addresses}
        database.create_nodegroup({"cluster_id": cluster.uuid, "is_default": True, **group, **shared})
"""


@contextmanager
def running(folder: Path, clusters: int, labels_json: str) -> Iterator[int]:
    """Yields its port."""
    programs, port, env = tools.environment("magnum", tuned=False), free_port(), tools.variables(folder)
    folder.mkdir()
    (folder / "magnum.conf").write_text(_SETTINGS.format(folder=folder))
    (folder / "paste.ini").write_text(_PASTE)
    (folder / "peer.py").write_text(_APPLICATION)
    tools.run(programs / "python", "-c", _SEED, clusters, labels_json, env=env, cwd=folder)
    command = [programs / "gunicorn", "--workers=1", f"--bind=127.0.0.1:{port}", "peer:application"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log) as process,
    ):

        def listens() -> bool:
            assert process.poll() is None, (folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens, "Magnum to start")
            yield port
        finally:
            process.terminate()
