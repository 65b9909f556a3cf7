"""Which package each program comes from, and in which version."""

from dataclasses import dataclass

from moorage.model.errors import MoorageError

KUBERNETES_VERSIONS = {"1.33": "1.33.4", "1.34": "1.34.3"}
DEFAULT_KUBERNETES = "1.34"


@dataclass(frozen=True)
class CondaBundle:
    packages: tuple[str, ...]
    """Each is NAME=VERSION. The first holds the programs; the others are their libraries."""
    programs: tuple[str, ...]
    """Paths inside the package. Its other programs are dropped, which halves the cache."""

    @property
    def name(self) -> str:
        return self.packages[0].replace("=", "-")


@dataclass(frozen=True)
class DebianBundle:
    """For programs that conda-forge lacks. The version is the one that the host's release has."""

    package: str
    programs: tuple[str, ...]
    """Bare names, since releases disagree on /bin and /usr/bin."""
    split_off: tuple[str, ...] = ()
    """Packages to which later releases have moved some of the programs."""

    @property
    def name(self) -> str:
        return self.package


Bundle = CondaBundle | DebianBundle
CNI_PLUGINS = ("ptp", "host-local", "loopback", "portmap")


class FetchError(MoorageError):
    def __init__(self, bundle: Bundle, cause: str) -> None:
        advice = "try again, or name a folder of programs with programs_dir"
        super().__init__(f"Could not fetch {bundle.name}: {cause}; {advice}")


def release_of(kubernetes: str) -> str:
    """For a built-in minor version, or a whole version."""
    return KUBERNETES_VERSIONS.get(kubernetes, kubernetes)


def is_built_in(kubernetes: str) -> bool:
    return release_of(kubernetes) in KUBERNETES_VERSIONS.values()


def bundles(kubernetes: str, *, portable: bool = False) -> dict[str, Bundle]:
    """The bundle of each program, by the program's name, for that version of Kubernetes."""
    version = release_of(kubernetes)
    server = ("bin/kube-apiserver", "bin/kube-controller-manager", "bin/kube-scheduler")
    known: tuple[Bundle, ...] = (
        CondaBundle((f"kubernetes-server={version}",), server),
        CondaBundle((f"kubernetes-node={version}",), ("bin/kubelet", "bin/kube-proxy")),
        CondaBundle((f"kubernetes-client={version}",), ("bin/kubectl",)),
        CondaBundle(("kubernetes-helm=4.2.0",), ("bin/helm",)),
        CondaBundle(("etcd=3.4.16",), ("bin/etcd", "bin/etcdctl")),
        CondaBundle(("coredns=1.8.4",), ("bin/coredns",)),
        CondaBundle(("traefik=3.7.1",), ("bin/traefik",)),
        CondaBundle(("runc=1.4.1", "libseccomp=2.6.0"), ("bin/runc",)),
        CondaBundle(("cni-plugins=1.3.0",), tuple(f"lib/cni/{plugin}" for plugin in CNI_PLUGINS)),
        DebianBundle("containerd", ("containerd", "containerd-shim-runc-v2", "ctr")),
        DebianBundle("docker.io", ("dockerd", "docker-proxy", "docker"), split_off=("docker-cli",)),
        DebianBundle("tini", ("tini-static",), split_off=("tini-static",)),
        DebianBundle("nftables", ("nft",)),
        DebianBundle("iptables", ("xtables-nft-multi",)),
        DebianBundle("iproute2", ("ip", "bridge")),
        DebianBundle("busybox-static", ("busybox",)),
        DebianBundle("slirp4netns", ("slirp4netns",)),
        # conda-forge's finds its library only in the folder that it was installed in.
        *[DebianBundle("runc", ("runc",))] * portable,
    )
    return {program.rpartition("/")[2]: bundle for bundle in known for program in bundle.programs}
