"""The routes of the status page."""

from collections.abc import Callable

from aiohttp import web

from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.page import comparison_view, list_views, run_view
from stepwatch.outputs.page.responses import Pages
from stepwatch.past_runs.reader import HistoryReader


def page_routes(monitor: Monitor, health: Callable[[], Health], history: HistoryReader) -> list[web.AbstractRouteDef]:
    pages = Pages(monitor, health, history)
    return [
        pages.route("/", list_views.overview),
        pages.route("/compare", comparison_view.comparison),
        pages.route("/history", list_views.history),
        pages.route("/pick", list_views.pick),
        pages.route("/run", run_view.run),
    ]
