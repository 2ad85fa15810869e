"""Gives the core what an earlier daemon stored, and stores the core's state as it changes."""

from math import inf

from stepwatch.instant import Instant
from stepwatch.monitor import Monitor
from stepwatch.state import Store

SAVE_SECONDS = 60.0  # for what changes all the time: the alerts' summaries, and the time itself


class StateKeeper:
    def __init__(self, monitor: Monitor, store: Store, now: Instant) -> None:
        self._monitor, self._store = monitor, store
        self._saved_at = -inf
        self._saved_state: object = None
        saved = {"alerts": store.get("alerts", []), **{name: store.get(name, {}) for name in ("baselines", "names")}}
        monitor.restore(saved, now)
        if not monitor.is_simulated:
            monitor.keep_runs(store.runs(), store.get("watched_at", 0.0), store.put_run, now)
            store.put(watched_at=store.get("watched_at", now.wall))

    def save(self, now: Instant, knows_all_runs: bool, is_last: bool = False) -> None:
        """Call after each of the monitor's ticks."""
        alerts = self._monitor.alerts(now)
        episodes = [(alert.id, alert.starts_at, alert.ends_at) for alert in (*alerts.firing, *alerts.resolved)]
        # The wall offset is in it because a step of the clock changes every stored time.
        state = episodes, knows_all_runs, now.wall_offset
        if state != self._saved_state or now.monotonic > self._saved_at + SAVE_SECONDS or is_last:
            self._saved_at, self._saved_state = now.monotonic, state
            runs = self._monitor.save_runs(now) if knows_all_runs else {}
            self._store.put(**self._monitor.save_alerts(now), **runs)
