"""Each command reads its flags, and hands the work to this process or to a server."""

from pathlib import Path
from typing import Annotated

import typer

from moorage.charts.deploy import Options
from moorage.charts.maintenance import Rollback
from moorage.charts.sources.policy import public
from moorage.cli.armada import documents, local, options, remote
from moorage.cli.armada.options import Cleanup, Documents, DryRun, Namespace, Target, TargetManifest, Tiller
from moorage.cli.options import Format, Output, Yes
from moorage.cli.output import print_text, say


def apply(
    wanted: options.DocumentsWithTimeout,
    target: options.TargetWithToken,
    _: Tiller,
    wait: Annotated[bool, typer.Option("--wait", help="Apply one chart at a time, in every group.")] = False,
    cleanup: Cleanup = False,
    skip_pre: Annotated[bool, typer.Option("--disable-update-pre", help="Skip the actions before upgrades.")] = False,
    skip_post: Annotated[bool, typer.Option("--disable-update-post", help="Skip the actions after them.")] = False,
    dry_run: DryRun = False,
    metrics_output: Annotated[Path | None, typer.Option(dir_okay=False, help="A file for Prometheus' text.")] = None,
    use_doc_ref: Annotated[bool, typer.Option("--use-doc-ref", help="With --api, let the server read them.")] = False,
    output: Output = Format.TABLE,
    api: Annotated[bool, typer.Option("--api", hidden=True)] = False,
    enable_operator: Annotated[bool, typer.Option("--enable-operator", hidden=True)] = False,
    go_wait: Annotated[bool, typer.Option("--go-wait", hidden=True)] = False,
) -> None:
    """It waits until they are ready."""
    if enable_operator or go_wait:
        say("Notice: Moorage applies and waits by itself, so --enable-operator and --go-wait are ignored")
    if api and not target.remote.api:
        say("Notice: as in Armada, --api has an effect only before the command: moorage --api apply")
    how = Options(sequence_all=wait, cleanup=cleanup, skip_pre_actions=skip_pre, skip_post_actions=skip_post)
    if target.remote.api:
        remote.apply(target, wanted, how, dry_run=dry_run, send_hrefs=use_doc_ref)
    elif dry_run:
        local.plan(target, wanted, output, cleanup=cleanup, as_dry_run=True)
    else:
        local.apply(target, wanted, how, metrics_output, output)


def plan(
    wanted: options.DocumentsWithTimeout,
    target: options.TargetWithToken,
    cleanup: Cleanup = False,
    offline: Annotated[bool, typer.Option("--offline", help="Only order and waits: no cluster, and no chart.")] = False,
    output: Output = Format.TABLE,
) -> None:
    if target.remote.api and not offline:
        say("Notice: plan runs on this machine. To have the server plan, use moorage --api apply --dry-run")
    if offline:
        local.outline(target, wanted, output)
    else:
        local.plan(target, wanted, output, cleanup=cleanup)


def validate(wanted: Documents, common: options.Common) -> None:
    documents.manifest(wanted, common, any_manifest=True)
    print_text(f"Valid: {', '.join(map(public, wanted.locations))}")


def run_tests(
    target: Target,
    _: Tiller,
    file: Annotated[str | None, typer.Option(help="A manifest, whose releases are tested.")] = None,
    release: Annotated[str | None, typer.Option(help="The release's full name.")] = None,
    namespace: Namespace = None,
    target_manifest: TargetManifest = None,
    enable_all: Annotated[bool, typer.Option("--enable-all", help="Also the charts whose tests are off.")] = False,
    cleanup: Annotated[bool, typer.Option("--cleanup", help="Delete the test pods afterwards.")] = False,
) -> None:
    if (file is None) == (release is None):
        raise typer.BadParameter("give either --file or --release")
    worker = remote if target.remote.api else local
    if release is None:
        worker.test_manifest(target, Documents([str(file)], target_manifest), enable_all=enable_all, cleanup=cleanup)
    else:
        worker.test_release(target, release, namespace, cleanup=cleanup)


def rollback(
    target: Target,
    _: Tiller,
    release: Annotated[str, typer.Option(help="The release's full name.")],
    version: Annotated[int, typer.Option(min=0, help="The revision; 0 is the last earlier one that worked.")] = 0,
    namespace: Namespace = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until its objects are ready.")] = False,
    timeout: Annotated[int, typer.Option(min=0, max=10**8, help="Seconds.")] = 300,
    force: Annotated[bool, typer.Option("--force", help="Replace its objects instead of patching them.")] = False,
    recreate_pods: Annotated[bool, typer.Option("--recreate-pods", help="Have its pods made anew.")] = False,
    dry_run: DryRun = False,
) -> None:
    flags = {"wait": wait, "force": force, "recreate_pods": recreate_pods, "dry_run": dry_run}
    how = Rollback(version=version, namespace=namespace, timeout=timeout, **flags)
    (remote if target.remote.api else local).roll_back(target, release, how)


def delete(
    target: Target,
    _: Tiller,
    manifest: Annotated[str | None, typer.Option(help="A manifest, whose releases are uninstalled.")] = None,
    releases: Annotated[str | None, typer.Option(help="Releases, as NAME or NAMESPACE/NAME, with commas.")] = None,
    no_purge: Annotated[bool, typer.Option("--no-purge", help="Keep their history.")] = False,
    target_manifest: TargetManifest = None,
    yes: Yes = False,
) -> None:
    """For a cluster, see `cluster delete`."""
    if not (manifest or releases):
        raise typer.BadParameter("give --manifest or --releases")
    if target.remote.api:
        raise typer.BadParameter("Armada's API has no route for deleting; leave out --api")
    names = [name.strip() for name in (releases or "").split(",") if name.strip()]
    if manifest:
        found = documents.manifest(Documents([manifest], target_manifest), target)
        names += [str(chart.release) for chart in found.charts]
    local.delete(target, names, purge=not no_purge, yes=yes)


def tiller(
    target: Target,
    _: Tiller,
    status: Annotated[bool, typer.Option("--status", help="Say whether the cluster and helm answer.")] = False,
    releases: Annotated[bool, typer.Option("--releases", help="List the releases.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """The name is Armada's."""
    if not (status or releases):
        raise typer.BadParameter("give --status or --releases")
    if target.remote.api:
        remote.describe(target, status=status, listing=releases)
    else:
        local.describe(target, output, status=status, listing=releases)
