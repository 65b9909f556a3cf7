"""Makes hosts into nodes, renews them, and frees them. Each member's stage records how far that has come."""

import hashlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from moorage.drivers.contract import DriverContext, MoorageError, NodeGroup, Target, UnavailableError
from moorage.drivers.hosts import remote
from moorage.drivers.hosts.cluster import RUNNING, HostsCluster, is_swarm, node_of
from moorage.drivers.hosts.records import Host, Leftovers, Member, Records, Store, pool_of
from moorage.drivers.hosts.settings import HostsSettings
from moorage.drivers.hosts.ssh import Session, UnreachableError
from moorage.nodes import Bundle

Pair = tuple[Host, Member]
_AT_ONCE = 16


@dataclass(frozen=True)
class Lifecycle:
    context: DriverContext
    settings: HostsSettings
    store: Store
    target: Target

    @property
    def images(self) -> Path:
        """The archives that users have loaded, for later nodes."""
        return self.context.folder / self.target.cluster.uuid / "images"

    def cluster(self) -> HostsCluster:
        return HostsCluster.of(self.target, self.store.read())

    def ensure(self, group: NodeGroup, snapshot: Path | None = None) -> None:
        self.free([pair for pair in self._members(group) if pair[1].stage == "leaving"])
        self.store.update(lambda records: self._claim(records, group))
        if waiting := [pair for pair in self._members(group) if pair[1].stage not in RUNNING]:
            self._start(group, waiting, snapshot)
        cluster = self.cluster()
        cluster.engine.enrol(cluster, group)

    def renew(self, group: NodeGroup, name: str) -> None:
        """It becomes a new machine on the same host. A Kubernetes master stays the member of etcd that it is."""
        for host, old in (pair for pair in self._members(group) if pair[1].name == name):
            if is_swarm(self.target):
                cluster = self.cluster()
                cluster.engine.release(cluster, group, node_of(host, old))
            self.store.update(partial(self._succeed, group, host, old))
        self.ensure(replace(group, node_count=0))

    def stop(self) -> None:
        """Each member goes back to the stage from which `ensure` installs it, with new certificates."""
        members = [pair for pair in self.store.read().members(self.target.cluster) if pair[1].stage != "leaving"]
        for host, _ in (pair for pair in members if pair[1].stage in RUNNING):
            self.store.change_member(host, _mark_prepared)

        def halt(session: Session, _: Host, member: Member) -> None:
            remote.halt(session, self.target.cluster.uuid, member.name)

        _raise_any(self._side_by_side("Stopping", members, halt, patient=True))

    def restore(self, snapshot: Path, token: str) -> None:
        """Each master that can be reached is renewed without its etcd. The first founds it anew, and the rest join."""
        cluster = self.target.cluster
        if self.store.read().clusters[cluster.uuid].restore_token != token:
            masters = self._members(cluster.masters)
            lost = self._look_for(masters)
            if len(lost) == len(masters) and not any(
                host.is_spare for host in self.store.read().free(pool_of(cluster.masters))
            ):
                causes = "".join(f"{error}. " for error in lost.values())
                raise MoorageError(f"{causes}No host can be a master; bring one back, or add a spare one to its pool")
            for host, member in (pair for pair in masters if pair[1].name in lost):
                self._release(host, lost[member.name])
            self.store.update(partial(self._refound, token))
        self.ensure(replace(cluster.masters, node_count=0), snapshot)

    def _refound(self, token: str, records: Records) -> None:
        cluster = self.target.cluster
        for host, old in records.members(cluster, cluster.masters):
            self._succeed(cluster.masters, host, old, records)
        if not records.members(cluster, cluster.masters):
            self._claim(records, replace(cluster.masters, node_count=1))
            # They know only the addresses of masters that are gone.
            for group in cluster.workers:
                for host, old in records.members(cluster, group):
                    self._succeed(group, host, old, records)
        for place, (_, member) in enumerate(records.members(cluster, cluster.masters)):
            member.joins, member.restores = place > 0, place == 0
            member.keeps = "volumes" if member.keeps == "everything" else member.keeps
        records.clusters[cluster.uuid].restore_token = token

    def _succeed(self, group: NodeGroup, host: Host, old: Member, records: Records) -> None:
        if (now := records.hosts[host.name]).member and now.member.name == old.name:
            new = self._new_member(records, now, group)
            now.member = replace(new, joins=old.joins, disks=[*old.disks, new.name], keeps="everything")

    def remove(self, group: NodeGroup, name: str) -> None:
        for host, member in (pair for pair in self._members(group) if pair[1].name == name):
            if member.stage != "leaving":
                cluster = self.cluster()
                cluster.engine.release(cluster, group, node_of(host, member))
            self.free([(host, member)])

    def free(self, members: Sequence[Pair]) -> None:
        """A host that cannot be cleaned now is freed all the same, and is cleaned before its next use."""
        for host, _ in members:
            self.store.change_member(host, lambda _, member: setattr(member, "stage", "leaving"))
        failures = self._side_by_side("Cleaning", members, self._clean, patient=True)
        for host, member in members:
            if failure := failures.get(member.name):
                self.target.progress(f"{failure}; {host.name} will be cleaned before its next use", 0, 0)
            self._release(host, failure)

    def hand_over(self, name: str, heir: str) -> None:
        found = {member.name: (host, member) for host, member in self.store.read().members(self.target.cluster)}
        if name not in found or not found[name][1].disks:
            return
        (source, old), (target, _) = found[name], found[heir]

        def move(session: Session, *_: object) -> None:
            remote.move_volumes(session, replace(target.session, stop=session.stop))

        if failure := self._side_by_side("Moving the volumes of", [found[name]], move, patient=True).get(name):
            # A dead source shows only as the target's complaint that nothing has arrived, so the source is asked.
            lost = {} if isinstance(failure, UnreachableError) else self._look_for([found[name]])
            if not isinstance(cause := lost.get(name), UnreachableError):
                raise failure
            self.target.progress(f"The volumes of {name} stay on {source.name}, which cannot be reached", 0, 0)
            # It is freed here, since `remove` would wipe those volumes if it came back in time.
            cluster = self.cluster()
            cluster.engine.release(cluster, self.target.cluster.group(old.group), node_of(source, old))
            self._release(source, cause)
            return

        def record(records: Records) -> None:
            if (giver := records.hosts[source.name].member) and (taker := records.hosts[target.name].member):
                giver.disks, taker.disks = [], sorted({*taker.disks, *old.disks})

        self.store.update(record)

    def load_image(self, archive: Path) -> None:
        cluster = self.cluster()
        self.images.mkdir(mode=0o700, parents=True, exist_ok=True)
        with archive.open("rb") as source, (draft := self.images / "draft").open("wb") as file:
            file.writelines(cluster.engine.images_of(source))

        def load(session: Session, *_: object) -> None:
            remote.run(session, *cluster.engine.import_command, send=[draft])

        running = [pair for pair in cluster.records.members(self.target.cluster) if pair[1].stage in RUNNING]
        _raise_any(self._side_by_side("Loading on", running, load))
        keep(draft)

    def _members(self, group: NodeGroup) -> list[Pair]:
        return self.store.read().members(self.target.cluster, group)

    def _look_for(self, members: Sequence[Pair]) -> dict[str, MoorageError]:
        """By a machine's name, why its host does not answer."""
        return self._side_by_side("Looking for", members, lambda session, *_: _answer(session), patient=True)

    def _claim(self, records: Records, group: NodeGroup) -> None:
        """Takes all the hosts that the group lacks, or none."""
        cluster, pool = self.target.cluster, pool_of(group)
        lacking, free = group.node_count - len(records.members(cluster, group)), records.free(pool)
        if lacking > len(free):
            raise UnavailableError(f"The pool {pool} has {len(free)} free hosts, and {group.name} needs {lacking} more")
        for host in free[: max(0, lacking)]:
            host.member, host.cluster = self._new_member(records, host, group), cluster.uuid
            if host.leftovers and host.leftovers.cluster == cluster.uuid and host.leftovers.disks:
                host.member.keeps, host.member.disks = "volumes", [*host.leftovers.disks, host.member.name]

    def _new_member(self, records: Records, host: Host, group: NodeGroup) -> Member:
        cluster = self.target.cluster
        record = records.clusters[cluster.uuid]
        record.made += 1
        record.nameservers = host.facts.nameservers if record.nameservers is None else record.nameservers
        record.has_makers_etcd |= group.is_master and self._needs_makers(host)
        return Member(
            name=(name := f"{host.name}-{record.made}"),
            number=record.made,
            group=group.uuid,
            revision=group.revision,
            version=group.wanted_version,
            certified_at=time.time(),
            joins=any(member.stage in RUNNING for _, member in records.members(cluster, cluster.masters)),
            disks=[name],
            keeps="nothing",
        )

    def _start(self, group: NodeGroup, waiting: Sequence[Pair], snapshot: Path | None) -> None:
        """All are prepared before any starts, since the first masters must know of one another."""
        cluster, present = self.cluster(), dict[str, set[str]]()
        bundles = {member.name: self._bundles(cluster, group, host, member) for host, member in waiting}

        def prepare(session: Session, host: Host, member: Member) -> None:
            earlier = host.leftovers.cluster if host.leftovers else None
            present[member.name] = remote.prepare(session, self.target.cluster.uuid, member.name, member.keeps, earlier)
            self.store.change_member(host, _mark_prepared)

        def install(session: Session, host: Host, member: Member) -> None:
            images = [] if member.keeps == "everything" else sorted(self.images.glob("*.tar"))
            node, own = cluster.describe(group, host, member), snapshot if member.restores else None
            remote.install(session, node, bundles[member.name], present[member.name], images, own)
            self.store.change_member(host, _mark_started)

        failures = self._side_by_side("Preparing", waiting, prepare)
        # A host that nothing depends on yet makes way for another, if there is one.
        others = sum(not host.problem for host in cluster.records.free(pool_of(group)))
        untouched = [
            pair for pair in waiting if pair[1].stage == "claimed" and pair[1].keeps != "everything" and not snapshot
        ]
        for host, member in [pair for pair in untouched if pair[1].name in failures][:others]:
            self._release(host, failure := failures[member.name])
            failures[member.name] = UnavailableError(f"{failure}; another host takes its place")
        _raise_any(failures)
        _raise_any(self._side_by_side("Installing on", waiting, install))

    def _bundles(self, cluster: HostsCluster, group: NodeGroup, host: Host, member: Member) -> list[Bundle]:
        platform = host.facts.platform
        from_makers = self._needs_makers(host) or (group.is_master and cluster.record.has_makers_etcd)
        names = cluster.engine.programs(platform, is_master=group.is_master, from_makers=from_makers)
        mirror = self.settings.downloads_url
        return self.context.bundles(
            names, member.version, platform, self.target.progress, from_makers=from_makers, mirror=mirror
        )

    def _needs_makers(self, host: Host) -> bool:
        return bool(self.settings.downloads_url) or not host.facts.platform.takes_ours

    def _clean(self, session: Session, host: Host, member: Member) -> None:
        """Its preparation may not have come as far as taking the host over."""
        for cluster in {self.target.cluster.uuid, *([host.leftovers.cluster] if host.leftovers else ())}:
            remote.clean(session, cluster, "")

    def _release(self, host: Host, failure: MoorageError | None) -> None:
        cluster = self.target.cluster

        def release(now: Host, member: Member) -> None:
            if not failure:
                now.leftovers = None
            elif not now.leftovers:
                now.leftovers = Leftovers(cluster=cluster.uuid, node=member.name, disks=member.disks)
            now.cluster, now.member, now.problem = None, None, str(failure) if failure else None

        self.store.change_member(host, release)

    def _side_by_side(
        self,
        doing: str,
        members: Sequence[Pair],
        work: Callable[[Session, Host, Member], None],
        *,
        patient: bool = False,
    ) -> dict[str, MoorageError]:
        """The failures, by a machine's name. A `patient` one tries an unreachable host again for a while."""
        stop, failures, troubles = threading.Event(), dict[str, MoorageError](), dict[str, str]()

        def attempt(host: Host, member: Member) -> None:
            give_up_at = None
            while not stop.is_set():
                try:
                    return work(replace(host.session, stop=stop), host, member)
                except MoorageError as error:
                    give_up_at = give_up_at or time.monotonic() + self.settings.patience_seconds
                    if not (patient and isinstance(error, UnreachableError)) or time.monotonic() >= give_up_at:
                        failures[member.name] = error
                        return None
                    troubles.setdefault(member.name, str(error))
                    stop.wait(1)
            return None

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            futures = [pool.submit(attempt, *pair) for pair in members]
            try:
                while not all(future.done() for future in futures):
                    names = ", ".join(host.name for host, _ in members[:5]) + ", and others" * (len(members) > 5)
                    self.target.progress(". ".join([f"{doing} {names}", *list(troubles.values())[:1]]), 0, 0)
                    wait(futures, timeout=0.5)
            finally:
                stop.set()
        for future in futures:
            future.result()
        return failures


def keep(draft: Path) -> None:
    """Later nodes import them in this order. An equal one is kept only once."""
    with draft.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    earlier = list(draft.parent.glob(f"*-{digest}.tar"))
    draft.rename(draft.with_name(f"{time.time_ns()}-{digest}.tar"))
    for path in earlier:
        path.unlink()


def _mark_prepared(host: Host, member: Member) -> None:
    member.stage, host.leftovers, host.problem = "prepared", None, None


def _mark_started(_: Host, member: Member) -> None:
    member.stage, member.certified_at = "started", time.time()


def _answer(session: Session) -> None:
    remote.check(session)


def _raise_any(failures: dict[str, MoorageError]) -> None:
    """A lasting failure is raised before one that a retry may mend."""
    for error in sorted(failures.values(), key=lambda error: isinstance(error, UnavailableError)):
        raise error
