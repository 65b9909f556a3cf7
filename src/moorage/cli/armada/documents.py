"""Reads the documents that a command was pointed at."""

import asyncio
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from moorage.charts.documents import load
from moorage.charts.documents.document import Text
from moorage.charts.documents.reader import MOST_BYTES
from moorage.charts.manifest import Manifest
from moorage.charts.sources import hrefs
from moorage.charts.sources.policy import SourcePolicy
from moorage.cli.armada.options import Target
from moorage.cli.output import say
from moorage.config import settings as settings_file
from moorage.model.errors import InvalidError

settings = cache(settings_file.load)


class Wanted(NamedTuple):
    locations: Sequence[str]
    values: Sequence[str]
    settings: Sequence[str]
    target_manifest: str | None
    timeout: int | None


def manifest(wanted: Wanted, target: Target, *, any_manifest: bool = False) -> Manifest:
    texts = read([*wanted.locations, *wanted.values], target)
    given = load.Input(
        documents=texts[: len(wanted.locations)],
        values=texts[len(wanted.locations) :],
        settings=wanted.settings,
        target_manifest=wanted.target_manifest,
        timeout=wanted.timeout,
    )
    found, warnings = load.load(given, any_manifest=any_manifest)
    for warning in dict.fromkeys(map(str, warnings)):
        say(f"Warning: {warning}")
    return found


def read(locations: Sequence[str], target: Target) -> list[Text]:
    policy, token = SourcePolicy(ca_file=settings().chart_ca_file), target.remote.token or os.environ.get("TOKEN")
    texts, errors = [], []
    for location in locations:
        try:
            if location == "-":
                texts.append(Text("standard input", sys.stdin.buffer.read(MOST_BYTES + 1)))
            else:
                texts.append(asyncio.run(hrefs.read(location, policy, token)))
        except InvalidError as error:
            errors.append(str(error))
    if errors:
        raise InvalidError("\n".join(errors))
    return texts
