"""Gets what the suite needs, while there is still a network."""

from tests.support import host, tools

if __name__ == "__main__":
    tools.environment("keystone")
    for name in ("etcd", "kube-apiserver", "helm"):
        host.program(name)
