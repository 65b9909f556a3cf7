"""What a server has in the place of image-builder's image: the real kubeadm, kubelet and containerd.

Kubernetes's own container images cannot be had. One small image has all their names, and every container is lent the
node's programs, so the static pods that kubeadm writes run unchanged.
"""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

from moorage.binaries.catalog import KUBERNETES_VERSIONS, CondaBundle
from moorage.binaries.resolver import Program
from moorage.drivers.local import processes
from moorage.drivers.local import programs as local_programs
from moorage.drivers.local.images import snapshotter_for
from moorage.images import base_images
from tests.support import host, namespaces
from tests.support.namespaces import BIN, process

# With this label, nothing names a real registry.
LABELS = {"container_infra_prefix": "localhost/"}
_SCRIPTS = "/opt/image"
_LIBRARIES = ("/usr", "/lib", "/lib64", "/etc/alternatives")


def programs(minor):
    bundle = CondaBundle((f"kubernetes-node={KUBERNETES_VERSIONS[minor]}",), ("bin/kubeadm",))
    # Moorage's own bundle of that name has dropped it.
    folder = replace(host.binaries(), cache=host.binaries().cache / "tests").fetch_bundle(bundle, lambda *_: None)
    return namespaces.kubernetes_programs(minor) | {"kubeadm": Program(folder / "bin/kubeadm", folder)}


def prepare(server, minor, disk, first_boot):
    """Returns the files, the programs and the processes. `first_boot` is a script, which is run once."""
    found, snapshotter = programs(minor), snapshotter_for(disk)
    (disk / _SCRIPTS[1:]).mkdir(parents=True)
    for script in Path(__file__).with_name("scripts").iterdir():
        (disk / _SCRIPTS[1:] / script.stem).write_bytes(script.read_bytes())
        (disk / _SCRIPTS[1:] / script.stem).chmod(0o755)
    env = processes.environment(local_programs.libraries(found))
    env = {**env, "PATH": f"{_SCRIPTS}:{BIN}:{env['PATH']}"}
    variables = [f"{key}={value}" for key, value in env.items()]
    (disk / "kubernetes.tar").write_bytes(namespaces.image_archive(_image_names(found), {"empty": b""}, Env=variables))
    (disk / "base.tar").write_bytes(base_images.archive(found["busybox"].path))
    # Each node's pods have a range of their own, and nothing routes between those.
    addresses = {"subnet": f"10.100.{server['address'].rpartition('.')[2]}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
    network = {"type": "ptp", "ipam": {"type": "host-local", **addresses}}
    kubelet = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", **namespaces.KUBELET}
    files = {
        "/etc/containerd/config.toml": _containerd(snapshotter),
        "/etc/containerd/base.json": _base_specification(found),
        "/etc/cni/net.d/10-pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [network]}),
        "/etc/kubelet.d/10-namespaces.conf": json.dumps(kubelet),
        "/first-boot.sh": first_boot,
    }
    imports = (
        f"ctr -n k8s.io images import --snapshotter={snapshotter} /{name}.tar" for name in ("base", "kubernetes")
    )
    # The controller manager's pod needs a folder there, and this is the node's own view of /usr.
    preparation = " && ".join(["mount -t tmpfs none /usr/libexec", *imports])
    started = [
        process("containerd", f"{BIN}/containerd", probe=("path", "/run/containerd/containerd.sock")),
        process("images", "/bin/sh", "-c", preparation, after=["containerd"], once=True),
        process("kubelet", f"{_SCRIPTS}/kubelet-unit", after=["images"]),
        process("cloud-init", "/bin/sh", "-c", "sh /first-boot.sh; true", after=["images"], once=True),
    ]
    return files, found, [item | {"env": env} for item in started]


def _image_names(found):
    """Not kube-proxy's, which as kubeadm sets it up would change the host's limits; nor CoreDNS's, which needs it."""
    version = _output(found["kubeadm"], "version", "--output=short").strip()
    flags = ("--image-repository=localhost", f"--kubernetes-version={version}")
    names = _output(found["kubeadm"], "config", "images", "list", *flags).split()
    return [name for name in names if not name.startswith(("localhost/kube-proxy", "localhost/coredns"))]


def _containerd(snapshotter):
    return (
        f'version = 2\ndisabled_plugins = {namespaces.NO_PLUG_INS}\n[plugins."io.containerd.grpc.v1.cri"]\n'
        f'sandbox_image = "{base_images.PAUSE}"\n'
        'containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"\n'
        'containerd.runtimes.runc.base_runtime_spec = "/etc/containerd/base.json"\n'
    ) + namespaces.CONTAINERD.format(snapshotter=snapshotter)


def _base_specification(found):
    base = json.loads(_output(found["ctr"], "oci", "spec"))
    lent = [*filter(Path.exists, map(Path, _LIBRARIES)), *namespaces.folders_of(found), BIN, _SCRIPTS]
    binds = [{"type": "bind", "source": str(path), "destination": str(path)} for path in lent]
    base["mounts"] = [item for item in base["mounts"] if item["destination"] != "/run"]
    base["mounts"] += [item | {"options": ["rbind", "ro"]} for item in binds]
    del base["process"]["rlimits"], base["linux"]["cgroupsPath"]
    return json.dumps(base)


def _output(program, *arguments):
    return subprocess.run([program.path, *arguments], capture_output=True, text=True, check=True, env={}).stdout
