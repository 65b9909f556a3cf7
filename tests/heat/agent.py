"""What a server that does not boot reads of its user data, and says to Heat."""

import base64
import gzip
import io
import json
import quopri
import re
import subprocess
import tarfile
import threading
from urllib.parse import unquote

import httpx2
import yaml
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.server import eventually, fetch

_KEY = rsa.generate_private_key(65537, 2048)


def files_of(user_data):
    """What Ignition or cloud-init would write."""
    if user_data.startswith("#cloud-config"):
        entries = yaml.safe_load(user_data)["write_files"]
        return {item["path"]: _unpacked(item["content"]) if "encoding" in item else item["content"] for item in entries}
    entries = (item for config in ignition_configs(user_data) for item in json.loads(config)["storage"]["files"])
    return {item["path"]: unquote(item["contents"]["source"].removeprefix("data:,")) for item in entries}


def ignition_configs(user_data):
    """The outer one, and those that it merges."""
    merged = json.loads(user_data)["ignition"]["config"]["merge"]
    return [user_data, *(_unpacked(item["source"].removeprefix("data:;base64,")) for item in merged)]


def _unpacked(text):
    return gzip.decompress(base64.b64decode(text)).decode()


def in_background(work):
    def run():
        try:
            work()
        # Its stack has been deleted meanwhile, or its operation has failed, and so sends no keys.
        except (httpx2.HTTPStatusError, AssertionError) as error:
            print(error)

    threading.Thread(target=run, daemon=True).start()


class Agent:
    def __init__(self, server):
        self.files = files_of(server["user_data"])
        self.url, self._token, *_ = self.files["/etc/moorage/from-heat"].split()
        self._login = json.loads(quopri.decodestring(self._token)) if self.url == "-" else None
        self.url = self._login["alarm_url"] if self._login else self.url

    def boot(self):
        self.unseal()
        self.report()

    def unseal(self):
        if self._login:
            self.ask()
            self.get_keys()

    def ask(self, key=_KEY):
        public = key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self._call(self.url, "POST", json={"id": "ask", "data": base64.b64encode(public).decode()})

    def get_keys(self):
        """Adds them to its files."""
        url = self.url.partition("/stacks/")[0] + "/software_deployments/metadata/node"
        answer = eventually(lambda: re.search(r"password:([\w+/=]+)", self._call(url).text), "its keys")
        oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
        password = _KEY.decrypt(base64.b64decode(answer[1]), oaep).decode()
        command = ["openssl", "enc", "-d", "-aes-256-ctr", "-pbkdf2", "-base64", "-A", "-pass", f"pass:{password}"]
        packed = subprocess.check_output(command, input=self.files["/etc/moorage/keys.sealed"].encode())
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            self.files |= {f"/{item.name}": archive.extractfile(item).read().decode() for item in archive}

    def report(self, failure=None):
        outcome = {"status": "FAILURE", "reason": failure} if failure else {}
        self._call(self.url, "POST", json={"id": "report", **outcome})

    def _call(self, url, method="GET", **options):
        if self._login and self._token.startswith("="):
            user = {"id": self._login["user_id"], "password": self._login["password"]}
            proof = {"methods": ["password"], "password": {"user": user}}
            body = {"auth": {"identity": proof, "scope": {"project": {"id": self._login["project_id"]}}}}
            reply = fetch(self._login["auth_url"].rstrip("/") + "/auth/tokens", "POST", json=body)
            self._token = reply.raise_for_status().headers["X-Subject-Token"]
        return fetch(url, method, headers={"X-Auth-Token": self._token}, **options).raise_for_status()
