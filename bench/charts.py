"""Times whole processes of `moorage apply`, beside `helmfile sync` and a plain helm loop, all with one helm."""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import yaml

from moorage.binaries.catalog import CondaBundle
from tests.support import host, manifests
from tests.support.kubectl import Kubectl
from tests.support.server import Server

MOST_OF_HELMFILE = {"first": 0.4, "unchanged": 0.08}
# No replicas, so that the tools are timed and not the pods.
_OBJECTS = (
    manifests.settings("NAME", text="{{ .Values.text }}"),
    manifests.thing("Service", "NAME", spec={"clusterIP": "None", "selector": {"app": "NAME"}}),
    manifests.controller("Deployment", "NAME", replicas=0),
)


def commands(
    folder: Path, count: int, namespace: str, moorage: str, helm: Path, helmfile: Path
) -> dict[str, list[list[object]]]:
    """For each tool, the commands that apply the same charts, each in a folder of its own, to the namespace."""
    names = [f"app{index}" for index in range(count)]
    for name in names:
        text = "\n---\n".join(json.dumps(item).replace("NAME", name) for item in _OBJECTS)
        manifests.write_chart(folder / name, name, {"templates/all.yaml": text})
    charts = [manifests.chart(name, folder / name, namespace=namespace, values={"text": name}) for name in names]
    (folder / "manifest.yaml").write_text(manifests.text(*charts))
    releases = [
        {"name": name, "namespace": namespace, "chart": f"./{name}", "values": [{"text": name}]} for name in names
    ]
    (folder / "helmfile.yaml").write_text(yaml.safe_dump({"releases": releases}))
    upgrade = [helm, "upgrade", "--install", "--create-namespace", f"--namespace={namespace}"]
    return {
        "moorage apply": [[moorage, "apply", folder / "manifest.yaml"]],
        "helmfile sync": [
            [helmfile, f"--helm-binary={helm}", f"--file={folder}/helmfile.yaml", "sync", "--concurrency=0"]
        ],
        "helm loop": [[*upgrade, f"--set=text={name}", name, folder / name] for name in names],
    }


def fetched(package: str, program: str) -> Path:
    return host.binaries().fetch_bundle(CondaBundle((package,), (f"bin/{program}",)), lambda *_: None) / "bin" / program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["20x3", "200x1"], metavar="CHARTSxROUNDS")
    parser.add_argument("--helm", default="4.2.0", help="Its version on conda-forge")
    arguments = parser.parse_args()
    helm, helmfile = fetched(f"kubernetes-helm={arguments.helm}", "helm"), fetched("helmfile=1.5.2", "helmfile")
    with tempfile.TemporaryDirectory() as name, Server(folder := Path(name)) as server:
        server.start().cli("cluster", "create", "bench", "--nodes", "0")
        Kubectl(server, "bench")
        env = server.env | {"KUBECONFIG": f"{folder}/bench.kubeconfig", "HOME": name, "MOORAGE_HELM_PROGRAM": str(helm)}
        for size in arguments.sizes:
            count, rounds = map(int, size.split("x"))
            seconds = defaultdict(list)
            # The tools take turns, so that a change in the machine's load touches them all alike.
            for turn in range(3 * rounds):
                tools = commands(folder / "charts", count, f"run-{count}-{turn}", server.program, helm, helmfile)
                tool = list(tools)[turn % 3]
                for run in MOST_OF_HELMFILE:
                    started = time.monotonic()
                    for command in tools[tool]:
                        result = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
                        assert result.returncode == 0, result.stderr[-3000:]
                    seconds[run, tool].append(time.monotonic() - started)
            print(f"{count} charts, Helm {arguments.helm}; medians of {rounds} rounds")
            for run, most in MOST_OF_HELMFILE.items():
                ours, theirs, loop = (median(seconds[run, tool]) for tool in tools)
                ratio = f"{ours / theirs:4.2f} of helmfile's time (target: at most {most})"
                print(f"{run:10} moorage {ours:6.2f} s  helmfile {theirs:6.2f} s  helm loop {loop:6.2f} s  {ratio}")


if __name__ == "__main__":
    main()
