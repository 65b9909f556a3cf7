"""Fetches one commit of a git repository, and keeps its files in the cache."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from moorage.charts.manifest import Source
from moorage.charts.sources import archives
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.model.errors import InvalidError
from moorage.util import processes

_SECONDS = 600
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_SCP_LIKE = re.compile(r"(?:[\w.-]+@)?([A-Za-z0-9][\w.-]*):(?!//|:).*")
_URL = re.compile(r"(https?|ssh|git)://([^/@\s\\?#]+@)?[A-Za-z0-9\[][\w.:\[\]-]*(/\S*)?")


async def checkout(source: Source, cache: Path, policy: SourcePolicy) -> Path:
    location = _checked_location(source, policy)
    git = _Git(source, policy)
    # A branch or a tag may have moved, so the remote is asked. A commit cannot.
    commit, wanted = await git.resolve(location, source.reference)
    if commit and (folder := cache / archives.key(location, commit)).is_dir():
        return folder
    with tempfile.TemporaryDirectory(prefix="moorage-git-") as store:
        await git.run("init", "--quiet", "--bare", "--template=", store)
        fetch = (f"--git-dir={store}", "fetch", "--quiet", "--no-recurse-submodules")
        try:
            await git.run(*fetch, "--depth=1", "--", location, wanted)
            wanted = "FETCH_HEAD"
        except InvalidError:
            # A short commit cannot be asked for, and some servers give neither a commit nor a shallow copy.
            named = [f"+{wanted}:{wanted}"] if wanted.startswith("refs/") else []
            await git.run(*fetch, "--", location, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", *named)
        try:
            found = await git.run(f"--git-dir={store}", "rev-parse", "--verify", f"{wanted}^{{commit}}")
        except InvalidError:
            raise InvalidError(f"{public(location)} has no branch, tag or commit {source.reference}") from None
        folder = cache / archives.key(location, found.strip())
        with archives.filling(folder) as scratch:
            await git.run(f"--git-dir={store}", f"--work-tree={scratch}", "read-tree", "-u", "--reset", found.strip())
    return folder


def _checked_location(source: Source, policy: SourcePolicy) -> str:
    location = source.location
    if source.proxy:
        policy.check_url(source.proxy if "://" in source.proxy else f"http://{source.proxy}")
    if _URL.fullmatch(location):
        policy.check_url(location)
    elif match := _SCP_LIKE.fullmatch(location):
        policy.check_url(f"ssh://{match[1]}")
    elif "::" in location or ("://" in location and not location.startswith("file://")):
        raise InvalidError(f"{public(location)} is not a git location: give an http, https, ssh or git URL, or a path")
    else:
        return str(policy.path(Path(location.removeprefix("file://"))))
    return location


class _Git:
    def __init__(self, source: Source, policy: SourcePolicy) -> None:
        self._source = source
        ssh = ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes"]
        if source.uses_ssh_key:
            if policy.ssh_key is None:
                raise InvalidError("The auth_method ssh needs a key; name one with the setting ssh_key_path")
            ssh += ["-oIdentitiesOnly=yes", "-i", str(policy.ssh_key)]
        self._env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")} | {
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": "http:https:ssh:git:file",
            "GIT_SSH_COMMAND": f"{os.environ.get('GIT_SSH_COMMAND') or 'ssh'} {shlex.join(ssh)}",
            **({"GIT_SSL_CAINFO": str(policy.ca_file)} if policy.ca_file else {}),
        }
        self._options = ["-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null"]
        if source.proxy:
            self._options += ["-c", f"http.proxy={source.proxy}"]
        if policy.is_limited:
            # A redirect could lead past the allow-list, and callers must not use the server's own logins.
            self._options += ["-c", "http.followRedirects=false", "-c", "credential.helper="]

    async def resolve(self, location: str, reference: str | None) -> tuple[str | None, str]:
        """The commit, if the remote names one, and what to fetch. With no reference: master, or the default branch."""
        if reference and _COMMIT.fullmatch(reference):
            return reference, reference
        names = [f"{prefix}{reference}" for prefix in ("", "refs/tags/", "refs/heads/")] if reference else []
        names = names or ["refs/heads/master", "HEAD"]
        listing = await self.run("ls-remote", "--", location, *names, *(f"{name}^{{}}" for name in names))
        commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
        name = next((name for name in names if name in commits), None)
        return (commits.get(f"{name}^{{}}", commits[name]), name) if name else (None, reference or "HEAD")

    async def run(self, *arguments: str) -> str:
        try:
            result = await processes.run(["git", *self._options, *arguments], self._env, seconds=_SECONDS)
        except TimeoutError:
            raise InvalidError(f"git did not fetch {public(self._source.location)} in {_SECONDS} s") from None
        if result.status:
            cause = " ".join(result.errors.replace(self._source.location, public(self._source.location)).split())
            raise InvalidError(f"git cannot fetch {public(self._source.location)}: {cause[:600]}")
        return result.output
