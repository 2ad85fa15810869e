"""Puts the metrics page together. If one part raises, the others are still served."""

from collections.abc import Iterable

from stepwatch.errors import ErrorCounters
from stepwatch.metric import Family
from stepwatch.outputs.metrics import gpus, own, runs
from stepwatch.outputs.metrics.exposition import forget_old_labels, render
from stepwatch.views import Snapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def metrics_page(
    snapshot: Snapshot, health: own.Health, error_counters: ErrorCounters, more: Iterable[Family] = ()
) -> str:
    parts = []
    for families in (
        runs.families(snapshot),
        gpus.families(snapshot),
        more,
        own.families(snapshot, health, error_counters),
    ):
        try:
            parts.append(render(families))
        except Exception:
            error_counters.error("metrics")
    page = "".join(parts)
    forget_old_labels(page.count("\n"))
    return page
