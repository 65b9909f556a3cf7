"""Brings a cluster to its file, having said what that will change."""

from moorage.charts.deploy import Options
from moorage.cli import images, shell
from moorage.cli.armada import documents, local
from moorage.cli.armada.options import Documents, Target
from moorage.cli.cluster_file import changes
from moorage.cli.cluster_file.spec import ClusterFile
from moorage.cli.options import Format
from moorage.cli.output import confirm, print_text, say
from moorage.cli.progress import Progress
from moorage.client import Client, Cluster
from moorage.server.home import Home


class Convergence:
    def __init__(self, spec: ClusterFile, target: Target) -> None:
        """What can be checked without a cluster is checked here, before anything is made."""
        self.spec, self._target = spec, target
        self._images = {source: images.identity(source) for source in spec.images}
        if spec.manifest:
            documents.manifest(Documents([spec.manifest]), target)

    def run(self, client: Client, home: Home, cluster: Cluster, *, is_new: bool, dry_run: bool, yes: bool) -> None:
        progress, record = Progress(), shell.loaded_images(home, cluster)
        planned = [
            *changes.Comparison(client, cluster, self.spec, progress).changes(),
            *changes.of_images(client, cluster.uuid, self._images, record, progress),
        ]
        if not is_new:
            print_text(f"To bring {cluster.name} to the file:" if planned else f"{cluster.name} is as the file says")
            for change in planned:
                print_text(f"  - {change.words}")
        losses = [loss for change in planned for loss in change.losses]
        for loss in losses:
            say(f"Warning: {loss}")
        if not dry_run:
            confirm("Go on?", yes=yes or not losses)
            with progress:
                for change in planned:
                    change.make()
        if self.spec.manifest:
            self._target.cluster, wanted = cluster.uuid, Documents([self.spec.manifest])
            if dry_run:
                local.plan(self._target, wanted, Format.TABLE, cleanup=False)
            else:
                local.apply(self._target, wanted, Options(), None, Format.TABLE)
