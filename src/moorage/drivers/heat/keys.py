"""Gets a node its private keys, which anyone who may read its stack would find in plain user data.

They go there encrypted, with a password that only Moorage has. The node makes a key pair and signals the public half
to Heat. Moorage signals the password back, encrypted to that, and forgets it. So the node never has to reach Moorage.
"""

import base64
import io
import secrets
import tarfile
from collections.abc import Mapping
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

from moorage.drivers.contract import Target
from moorage.drivers.heat.hot import Hot
from moorage.drivers.heat.inventory import Inventory, Server
from moorage.drivers.heat.stacks import Stacks

PLACEHOLDER = "@SIGNAL@"
# In the cluster's state: by a server's name, the password that it has yet to get.
_PASSWORDS = "passwords"


def can_be_sent(server_template: Hot) -> bool:
    """An operator's copy of an earlier server.yaml has no way back to the node."""
    return PLACEHOLDER in server_template.text


def seal(target: Target, name: str, files: Mapping[str, str]) -> str:
    """A tar archive, as `openssl enc -aes-256-ctr -pbkdf2 -base64 -A` would write it."""
    new = secrets.token_hex(32)
    password = target.state.update(lambda state: state.setdefault(_PASSWORDS, {}).setdefault(name, new))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.mode, entry.size = 0o600, len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    salt = secrets.token_bytes(8)
    derived = PBKDF2HMAC(hashes.SHA256(), 48, salt, 10_000).derive(password.encode())
    cipher = Cipher(algorithms.AES(derived[:32]), modes.CTR(derived[32:])).encryptor()
    return base64.b64encode(b"Salted__" + salt + cipher.update(packed.getvalue()) + cipher.finalize()).decode()


def awaited(target: Target, found: Inventory) -> list[Server]:
    """The servers that have yet to get theirs."""
    servers = (server for group in target.cluster.nodegroups for server in found.servers(group))
    booting = [server for server in servers if server.stack.status == "CREATE_IN_PROGRESS"]
    passwords = target.state.read().get(_PASSWORDS, {}) if booting else {}
    return [server for server in booting if server.name in passwords]


def public_key(stacks: Stacks, server: Server) -> str | None:
    """The one with which it has asked, if it has."""
    return str(stacks.signals(server.stack).get("ask", {}).get("data") or "") or None


def send(target: Target, stacks: Stacks, found: Inventory) -> None:
    for server in awaited(target, found):
        signals = stacks.signals(server.stack)
        if "ask" not in signals:
            continue
        # Heat lets a signal be replaced, but not removed. So even across a crash, there is one answer.
        if "answer" not in signals:
            answer = _encrypted(target.state.read()[_PASSWORDS][server.name], str(signals["ask"]["data"]))
            failure = {"status": "FAILURE", "reason": "It asked for its keys with something that is no RSA key"}
            stacks.signal(server.stack, {"id": "answer", **({"data": f"password:{answer}"} if answer else failure)})
        forget(target, server.name)


def forget(target: Target, name: str) -> None:
    target.state.update(lambda state: state.get(_PASSWORDS, {}).pop(name, None))


def _encrypted(password: str, public: str) -> str | None:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_der_public_key(base64.b64decode(public)), rsa.RSAPublicKey):
            oaep = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
            return base64.b64encode(key.encrypt(password.encode(), oaep)).decode()
    return None
