"""The child process that uses py-rattler: `look-up|install CHANNEL SCRATCH HOME PACKAGE...`.

`install` links the archives already in SCRATCH into SCRATCH/prefix, for use from HOME.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from rattler import Gateway, RepoDataRecord, Subdir, install


async def _look_up(channel: str, scratch: Path, packages: tuple[str, ...]) -> list[RepoDataRecord]:
    gateway, platform = Gateway(cache_dir=scratch / "index"), Subdir.current()
    found = []
    for package in packages:
        sources = await gateway.query([channel], [platform], [package.replace("=", "==")], recursive=False)
        records = [record for source in sources for record in source if record.sha256]
        if not records:
            raise LookupError(f"the channel has no {package} for {platform}")
        found.append(max(records, key=lambda record: record.build_number))
    return found


async def _run(command: str, channel: str, scratch_folder: str, home: str, *packages: str) -> None:
    scratch = Path(scratch_folder)
    records = await _look_up(channel, scratch, packages)
    if command == "look-up":
        for item in records:
            print(json.dumps([item.url, item.file_name, item.size or 0, (item.sha256 or b"").hex()]), flush=True)
        return
    await install(
        [RepoDataRecord(item, item.file_name, (scratch / item.file_name).as_uri(), item.channel) for item in records],
        target_prefix=scratch / "prefix",
        alternative_target_prefix=home,
        cache_dir=scratch / "packages",
        execute_link_scripts=False,
        show_progress=False,
    )


def main() -> int:
    try:
        asyncio.run(_run(*sys.argv[1:]))
    except Exception as error:  # rattler's errors share no base class.
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # A normal exit races with rattler's threads, which can crash the interpreter.
    os._exit(main())
