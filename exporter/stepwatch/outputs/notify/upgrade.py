"""Brings an outbox that was stored in state of version 1 into today's form."""

from collections import defaultdict
from dataclasses import asdict
from itertools import count
from typing import Any

from stepwatch.outputs.notify.pairs import PAIRS
from stepwatch.views import AlertsView


def upgraded(saved: dict[str, Any], alerts: AlertsView) -> dict[str, Any]:
    """Version 1 kept no troubles, and no record of who was told. A route is taken to have got all before its cursor."""
    if not saved or "troubles" in saved:
        return saved
    earlier = count(-1, -1)  # numbers for the beginnings that had left the journal
    numbers: dict[str, int] = defaultdict(lambda: next(earlier))
    news = []
    for item in saved.get("news", []):
        if item["event"] == "began":
            numbers[item["alert"]["id"]] = item["number"]
        is_ending = item["event"] in ("resolved", "lapsed")
        # It also called an alert resolved whose run had finished, so no recovery is claimed.
        news.append(item | {"beginning": numbers[item["alert"]["id"]], "outcome": "unseen"} if is_ending else item)

    known, implied = {alert.id: alert for alert in (*alerts.resolved, *alerts.firing)}, saved.get("implied", {})
    begun = [known[key] for key in saved.get("open", {}) if key in known]
    troubles = []
    for alert in begun:
        if alert.id not in implied:
            kind, run = alert.labels["kind"], alert.labels.get("run")
            signs = [other for other in begun if implied.get(other.id) and (kind, other.labels["kind"]) in PAIRS]
            same = [alert, *(other for other in signs if other.labels["run"] == run)]
            troubles.append(
                {"beginning": numbers[alert.id], "alerts": [asdict(one) | {"ends_at": None} for one in same]}
            )

    open_numbers = {key: numbers[key] for key in saved.get("open", {})}
    beginnings = {*open_numbers.values(), *(item["beginning"] for item in news if "beginning" in item)}
    places = saved.get("places", {})
    return {
        "news": news,
        "next": saved.get("next", 0),
        "places": places,
        "open": open_numbers,
        "finished": [{"run": name, "at": at} for name, at in saved.get("finished", {}).items()],
        "finishes_wanted_at": saved.get("finishes_since"),
        "troubles": troubles,
        "untold": [key for key, is_explained in implied.items() if not is_explained],
        "ahead": {key: [] for key in places},
        "told": {key: [number for number in beginnings if number < cursor] for key, cursor in places.items()},
    }
