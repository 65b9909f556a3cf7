"""Reads a manifest and fetches its charts, so that the server needs no access to their sources."""

import asyncio

from moorage.charts.documents import load
from moorage.charts.sources import hrefs
from moorage.cli.armada.documents import settings
from moorage.cli.output import say
from moorage.client.templates import Charts
from moorage.model.errors import InvalidError
from moorage.server.chart_setup import chart_setup


def read(location: str) -> tuple[str, Charts]:
    setup = chart_setup(settings(), lambda *_: None, for_others=False)

    async def gather() -> tuple[str, Charts]:
        text = await hrefs.read(location, setup.policy, None)
        manifest, warnings = load.load(load.Input(documents=[text]))
        for warning in dict.fromkeys(map(str, warnings)):
            say(f"Warning: {warning}")
        async with setup.library(say) as library:
            charts = {chart.name: (await library.bundle(chart.recipe)).files for chart in manifest.charts}
        try:
            return text.content.decode("utf-8-sig"), charts
        except UnicodeDecodeError:
            raise InvalidError(f"{text.name} is not UTF-8 text; save it as that") from None

    return asyncio.run(gather())
