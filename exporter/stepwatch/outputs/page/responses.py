"""Turns a template into the answer to a request, with the headers that every page needs."""

from collections.abc import Callable
from typing import Any

from aiohttp import web

from stepwatch import clock
from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.page.assets import security_policy
from stepwatch.outputs.page.render import render
from stepwatch.outputs.server import may_quote
from stepwatch.views import Snapshot


class Pages:
    """What the routes of the page share."""

    def __init__(self, monitor: Monitor, health: Callable[[], Health]) -> None:
        self._monitor, self._health = monitor, health

    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot(clock.now())

    def respond(
        self, request: web.Request, snapshot: Snapshot, template: str, status: int = 200, **values: Any
    ) -> web.Response:
        text = render(template, snapshot, is_live=True, quotes=may_quote(request), health=self._health(), **values)
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"{security_policy()}; frame-ancestors 'self'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        return web.Response(body=text.encode(errors="replace"), status=status, headers=headers)
