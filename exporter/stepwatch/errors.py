"""Errors that must not reach the user as a traceback: their own mistakes, and stepwatch's limits and bugs."""

import logging
from collections import Counter

log = logging.getLogger(__name__)


class UserError(Exception):
    """A bad call, setting or input. The message is one line that names the cause."""


class ErrorCounters:
    """Counts what was dropped or went wrong inside stepwatch, and logs the first of each kind."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()  # by reason
        self.errors: Counter[str] = Counter()  # by component
        self.detector_errors: Counter[str] = Counter()  # by detector

    def drop(self, reason: str, message: str) -> None:
        if not self.dropped[reason]:
            log.warning("%s (counted in stepwatch_dropped_total from here on)", message)
        self.dropped[reason] += 1

    def error(self, component: str) -> None:
        """Call while handling an exception that must not stop anything else."""
        if not self.errors[component]:
            _log_bug(component)
        self.errors[component] += 1

    def detector_error(self, detector: str) -> None:
        """Like `error`, for an exception in one detector."""
        if not self.detector_errors[detector]:
            _log_bug(f"{detector} detector")
        self.detector_errors[detector] += 1
        self.errors["detectors"] += 1


def _log_bug(place: str) -> None:
    log.exception("a bug in stepwatch's %s; please report it. Carrying on", place)
