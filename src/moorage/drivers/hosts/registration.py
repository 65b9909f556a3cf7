"""Adds, checks and removes hosts, and lends their pools."""

import re
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from moorage.drivers.contract import ConflictError, InvalidError, MoorageError, NotFoundError
from moorage.drivers.hosts import preflight, remote, ssh
from moorage.drivers.hosts.records import Host, Records, Store
from moorage.drivers.hosts.settings import HostsSettings
from moorage.drivers.hosts.ssh import Login

MOST_HOSTS = 1000
_NAME_LENGTH = 50


@dataclass(frozen=True)
class Registration:
    store: Store
    settings: HostsSettings

    def add(self, login: Login, *, name: str | None, pool: str, sudo: bool | None, node_address: str | None) -> Host:
        """To add one again changes how it is reached, but never its host key."""
        name = name or re.sub("[^a-z0-9]+", "-", login.address.lower())[:_NAME_LENGTH].strip("-")
        before = self.store.read().hosts.get(name)
        if before and (before.login.address, before.login.port) != (login.address, login.port):
            raise ConflictError(f"There is already a host {name}, at {before.login.address}; give another name")
        sudo = login.user != "root" if sudo is None else sudo
        try:
            login = ssh.pinned(login)
            if before:
                login = replace(login, host_key=before.login.host_key)
            report = self._check(
                ssh.Session(login, sudo), node_address or (before.node_address if before else None), before
            )
        except MoorageError as error:
            raise InvalidError(str(error)) from None
        if report.problems:
            raise InvalidError(f"The host {login.address} cannot be a node. {'. '.join(report.problems)}")
        new = Host(
            name=name,
            pool=pool,
            login=login,
            sudo=sudo,
            node_address=report.node_address,
            facts=report.facts,
            warnings=report.warnings,
            added_at=time.time(),
        )
        return self.store.update(lambda records: _store(records, new))

    def scan(self, login: Login) -> Login:
        try:
            return ssh.pinned(login)
        except MoorageError as error:
            raise InvalidError(str(error)) from None

    def all(self) -> Records:
        return self.store.read()

    def get(self, name: str) -> Host:
        return _named(self.store.read(), name)

    def check(self, name: str) -> Host:
        """It first takes off what a cluster has left, and records what it finds."""
        host, report, problem = self.get(name), None, None
        try:
            host = self._cleaned(host)
            report = self._check(host.session, host.node_address, host)
            problem = ". ".join(report.problems) or None
        except MoorageError as error:
            problem = str(error)

        def record(records: Records) -> Host:
            (now := _named(records, name)).problem = problem
            if report:
                now.facts, now.warnings = report.facts, report.warnings
            return now

        return self.store.update(record)

    def remove(self, name: str, *, force: bool) -> None:
        host = self.get(name)
        try:
            self._cleaned(host)
        except MoorageError as error:
            if not force:
                raise ConflictError(
                    f"A cluster has left its keys and data on {name}. {error}. Mend that, or force it"
                ) from None

        def forget(records: Records) -> None:
            if cluster := _named(records, name).cluster:
                raise ConflictError(f"The host {name} is a node of the cluster {cluster}; resize or delete that first")
            del records.hosts[name]

        self.store.update(forget)

    def lend(self, pool: str, project_id: str, *, lent: bool) -> None:
        def change(records: Records) -> None:
            if pool not in records.pools:
                raise NotFoundError(f"There is no pool {pool!r}; a pool is made by adding a host to it")
            if not lent and project_id not in records.pools[pool]:
                raise NotFoundError(f"The pool {pool} is not lent to the project {project_id}")
            records.pools[pool] = sorted({*records.pools[pool]} - {project_id} | {*[project_id] * lent})

        self.store.update(change)

    def _cleaned(self, host: Host) -> Host:
        """Only that cluster's node goes, so it does no harm if another cluster has been given the host meanwhile."""
        if host.cluster or not (leftovers := host.leftovers):
            return host
        remote.clean(host.session, leftovers.cluster, leftovers.node)

        def record(records: Records) -> Host:
            if not (now := _named(records, host.name)).cluster and now.leftovers == leftovers:
                now.leftovers = None
            return now

        return self.store.update(record)

    def _check(self, session: ssh.Session, node_address: str | None, known: Host | None) -> preflight.Report:
        asked_at, output = time.time(), remote.check(session)
        report = preflight.judge(
            output,
            asked_at=asked_at,
            now=time.time(),
            node_address=node_address,
            is_ours=bool(known and (known.cluster or known.leftovers)),
            mirrored=bool(self.settings.downloads_url),
        )
        try:
            with suppress(ConnectionRefusedError):
                socket.create_connection((session.login.address, 6443), timeout=2).close()
        except OSError:
            report.warnings.append("Moorage cannot reach its port 6443, so it can be a Kubernetes worker and no more")
        return report


def _store(records: Records, new: Host) -> Host:
    for other in records.hosts.values():
        is_twin = (other.facts.machine_id, other.login.host_key) == (new.facts.machine_id, new.login.host_key)
        if other.name != new.name and is_twin:
            raise ConflictError(
                f"{new.login.address} has the machine id and the key of the host {other.name}, so it is that one"
            )
    if old := records.hosts.get(new.name):
        if old.cluster and (old.pool, old.node_address) != (new.pool, new.node_address):
            raise ConflictError(f"The host {new.name} is a node, so its pool and its address cannot change")
        new = replace(new, added_at=old.added_at, cluster=old.cluster, member=old.member, leftovers=old.leftovers)
    elif len(records.hosts) >= MOST_HOSTS:
        raise InvalidError(f"There may be {MOST_HOSTS:,} hosts at most")
    records.hosts[new.name] = new
    records.pools.setdefault(new.pool, [])
    return new


def _named(records: Records, name: str) -> Host:
    """By its name, or else its address."""
    by_address = [host for host in records.hosts.values() if host.login.address == name]
    if name not in records.hosts and len(by_address) != 1:
        raise NotFoundError(f"There is no host {name!r}")
    return records.hosts.get(name) or by_address[0]
