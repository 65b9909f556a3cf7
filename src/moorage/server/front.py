"""Sends each request to the API or to the dashboard."""

from functools import cache
from importlib import import_module

from moorage.api.app import App, create_app
from moorage.services.context import Context


def create_front(context: Context) -> App:
    @cache
    def dashboard() -> App:
        """Built on its first request, to keep an idle server small."""
        pages: App = import_module("moorage.web.app").create_app(context)
        return pages

    return create_app(context, dashboard)
