"""Gives the core what an earlier daemon stored, and stores the core's state as it changes."""

from math import inf
from typing import Any

from stepwatch.clock import LEAST_STEP_SECONDS, Boot
from stepwatch.instant import Instant
from stepwatch.monitor import Monitor
from stepwatch.state import Store

SAVE_SECONDS = 60.0  # for what changes all the time: the alerts' summaries, and the time itself
BY_RUN = "baselines", "names", "copies"  # their keys are users' names, which may look like the keys of times


class StateKeeper:
    def __init__(self, monitor: Monitor, store: Store, boot: Boot, now: Instant) -> None:
        """Make it before anything else reads the store, since it corrects the stored times."""
        self._monitor, self._store, self._boot = monitor, store, boot
        if step := _clock_step(store.get("clock"), self._clock(now)):
            store.shift_times(step, timeless=BY_RUN)
        store.put(clock=self._clock(now))
        self._saved_at = -inf
        self._saved_state: object = None
        saved = {name: store.get(name, []) for name in ("alerts", "settling")}
        saved |= {name: store.get(name, {}) for name in BY_RUN}
        monitor.restore(saved, now)
        if not monitor.is_simulated:
            monitor.keep_runs(store.runs(), store.get("watched_at", 0.0), store.put_run, now)
            store.put(watched_at=store.get("watched_at", now.wall))

    def save(self, now: Instant, knows_all_runs: bool, is_last: bool = False) -> None:
        """Call after each of the monitor's ticks."""
        alerts = self._monitor.alerts(now)
        episodes = [(alert.id, alert.starts_at, alert.ends_at) for alert in (*alerts.firing, *alerts.resolved)]
        settling = [(alert.id, alert.labels, alert.evidence) for alert in alerts.settling]
        # The wall offset is in it because a step of the clock changes every stored time.
        state = episodes, settling, knows_all_runs, now.wall_offset
        if state != self._saved_state or now.monotonic > self._saved_at + SAVE_SECONDS or is_last:
            self._saved_at, self._saved_state = now.monotonic, state
            runs = self._monitor.save_runs(now) if knows_all_runs else {}
            self._store.put(**self._monitor.save_alerts(now), **runs, clock=self._clock(now))

    def _clock(self, now: Instant) -> dict[str, Any]:
        return {"boot": self._boot.id, "booted_at": now.to_wall(self._boot.began), "at": now.wall}


def _clock_step(before: dict[str, Any] | None, after: dict[str, Any]) -> int:
    """By how many seconds the wall clock was set while no daemon ran.

    Across a reboot, all that can be told is that the time cannot have run backwards.
    """
    if not before:
        return 0
    is_same_boot = after["boot"] and after["boot"] == before["boot"]
    step: float = min(after["booted_at"] - before["booted_at"] if is_same_boot else 0, after["at"] - before["at"])
    return round(step) if abs(step) > LEAST_STEP_SECONDS else 0
