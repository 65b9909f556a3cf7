"""Joins the API and the dashboard, which may not import each other."""

from collections.abc import Callable
from typing import Any

from moorage.api import app as api
from moorage.config.settings import Settings
from moorage.services.context import Context
from moorage.web import app as web


def create_app(context: Context, settings: Settings) -> Callable[..., Any]:
    return api.create_app(context, settings, web.create_app(context))
