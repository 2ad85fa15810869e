"""The time, as the core is told it."""

from typing import Any, NamedTuple

# In what is saved as JSON, a key that is `at` or has one of these endings holds a time.
TIME_KEYS = ("_at", "_until")


class Instant(NamedTuple):
    """One moment on two clocks: a monotonic one for durations, and the wall clock for people and for storage.

    The monotonic clock is set to the wall clock when the daemon starts, so the two agree until the wall clock is
    stepped or the machine sleeps. Every time inside the core is monotonic. Wall times are converted on their way in
    (files' and lines' timestamps) and on their way out (views and saved state).
    """

    monotonic: float
    wall_offset: float = 0.0  # how far the wall clock is ahead

    @property
    def wall(self) -> float:
        return self.monotonic + self.wall_offset

    def from_wall(self, wall: float) -> float:
        return wall - self.wall_offset

    def to_wall(self, monotonic: float | None) -> float | None:
        """A time that is not known, None or 0, stays so."""
        return monotonic and monotonic + self.wall_offset

    def times_to_wall(self, saved: Any) -> Any:
        """Converts every time in a JSON value."""
        return shift_times(saved, self.wall_offset) if self.wall_offset else saved

    def times_from_wall(self, saved: Any) -> Any:
        return shift_times(saved, -self.wall_offset) if self.wall_offset else saved


def shift_times(value: Any, seconds: float) -> Any:
    """Moves every time in a JSON value."""
    if isinstance(value, list | tuple):
        return [shift_times(item, seconds) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: (_shift_time if key == "at" or key.endswith(TIME_KEYS) else shift_times)(item, seconds)
        for key, item in value.items()
    }


def _shift_time(time: Any, seconds: float) -> Any:
    return time + seconds if time and isinstance(time, int | float) else time
