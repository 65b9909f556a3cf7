"""The yardstick: a bare etcd and kube-apiserver, from their start until /readyz answers 200."""

import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2

from moorage.binaries.catalog import DEFAULT_KUBERNETES
from moorage.binaries.resolver import Binaries
from moorage.model.credentials import Authority
from moorage.pki import certificates
from tests.support.server import free_port


def seconds_until_ready(binaries: Binaries) -> float:
    """Default flags and plain HTTP to etcd. The keys are P-256, and are made before the clock starts."""
    programs = binaries.fetch(["etcd", "kube-apiserver"], DEFAULT_KUBERNETES, lambda *_: None)
    keys = certificates.new_keyring("bare").at(0)
    authority = keys.authorities[Authority.KUBERNETES]
    serving = certificates.issue(authority, "bare", serves=["127.0.0.1"])
    etcd_url, peer_url, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    etcd = [
        programs["etcd"].path,
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
        f"--listen-peer-urls={peer_url}",
    ]
    api_server = [
        programs["kube-apiserver"].path,
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.254.0.0/16",
        "--service-account-issuer=https://bare",
        "--service-account-key-file=account.key",
        "--service-account-signing-key-file=account.key",
    ]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "serving.crt").write_text(serving.certificate)
        (folder / "serving.key").write_text(serving.key)
        (folder / "account.key").write_text(keys.service_account_key)
        tls = ssl.create_default_context(cadata=authority.certificate)
        http = stack.enter_context(httpx2.Client(verify=tls, trust_env=False))
        started = time.monotonic()
        for command in (etcd, api_server):
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
        while time.monotonic() - started < 120:
            with suppress(httpx2.TransportError):
                if http.get(f"https://127.0.0.1:{port}/readyz").status_code == 200:
                    return time.monotonic() - started
            time.sleep(0.02)
    raise TimeoutError("the bare API server did not become ready")
