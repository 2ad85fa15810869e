"""Puts the page together. One part that fails leaves the others whole."""

from collections.abc import Iterable

from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics import gpus, own, runs
from stepwatch.outputs.metrics.exposition import Family, forget_old_labels, render

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_page(monitor: Monitor, health: own.Health, now: float, more: Iterable[Family] = ()) -> str:
    parts = []
    for families in runs.families(monitor, now), gpus.families(monitor, now), more, own.families(monitor, health):
        try:
            parts.append(render(families))
        except Exception:
            monitor.error_counters.error("metrics")
    page = "".join(parts)
    forget_old_labels(page.count("\n"))
    return page
