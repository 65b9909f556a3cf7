"""Reads the documents that a command was pointed at."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from functools import cache

from moorage.charts.documents import load
from moorage.charts.documents.document import Document, Text
from moorage.charts.documents.problems import Problem
from moorage.charts.documents.reader import MOST_BYTES
from moorage.charts.manifest import Manifest
from moorage.charts.sources import hrefs
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.cli.armada.options import Common, Documents
from moorage.cli.output import say
from moorage.config import settings as settings_file
from moorage.model.errors import InvalidError
from moorage.server.chart_setup import chart_setup

settings = cache(settings_file.load)


def manifest(wanted: Documents, common: Common, *, any_manifest: bool = False) -> Manifest:
    texts, values = read(wanted.locations, common), read(wanted.values or (), common)
    given = load.Input(texts, values, wanted.settings or (), wanted.target_manifest, wanted.timeout)
    return _load(given, any_manifest=any_manifest)


def read(locations: Sequence[str], common: Common) -> list[Text]:
    policy, token = SourcePolicy(ca_file=settings().chart_ca_file), common.remote.token or os.environ.get("TOKEN")
    texts, errors = [], []
    for location in locations:
        try:
            if location == "-":
                texts.append(Text("standard input", sys.stdin.buffer.read(MOST_BYTES + 1)))
            else:
                texts += asyncio.run(hrefs.read(location, policy, token))
        except InvalidError as error:
            errors.append(str(error))
    if errors:
        raise InvalidError("\n".join(errors))
    return texts


def bundle(location: str) -> tuple[str, dict[str, Mapping[str, bytes]]]:
    """A manifest's text and its charts' files, so that the server needs no access to their sources."""
    setup = chart_setup(settings(), lambda *_: None, for_others=False)
    texts = asyncio.run(hrefs.read(location, setup.policy))
    charts = _load(load.Input(texts)).charts

    async def fetch() -> dict[str, Mapping[str, bytes]]:
        async with setup.library(say) as library:
            return {chart.name: (await library.bundle(chart.recipe)).files for chart in charts}

    try:
        return hrefs.joined(texts).decode(), asyncio.run(fetch())
    except UnicodeDecodeError:
        raise InvalidError(f"{public(location)} is not UTF-8 text; save it as that") from None


def _load(given: load.Input, *, any_manifest: bool = False) -> Manifest:
    found, warnings = load.load(given, any_manifest=any_manifest)
    _warn(warnings)
    return found


def rendered(locations: Sequence[str], common: Common) -> list[Document]:
    found, warnings = load.render(read(locations, common))
    _warn(warnings)
    return found


def _warn(warnings: list[Problem]) -> None:
    for warning in dict.fromkeys(map(str, warnings)):
        say(f"Warning: {warning}")
