"""The two ways in which something can go wrong without a traceback for the user."""

import logging
from collections import Counter

log = logging.getLogger(__name__)


class UserError(Exception):
    """A bad call, setting or input. The message is one line that names the cause."""


class ErrorCounters:
    """Counts what was dropped or went wrong inside, and says each kind once."""

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()

    def drop(self, reason: str, message: str) -> None:
        if not self.dropped[reason]:
            log.warning("%s (counted in stepwatch_dropped_total from here on)", message)
        self.dropped[reason] += 1

    def error(self, component: str) -> None:
        """Call while handling an exception that must not stop anything else."""
        if not self.errors[component]:
            log.exception("a bug in stepwatch's %s; please report it. Carrying on", component)
        self.errors[component] += 1
