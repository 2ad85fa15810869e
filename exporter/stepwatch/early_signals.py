"""Handles the daemon's signals while it starts, until its event loop takes them over.

Handlers are used, because a child process would inherit a signal that is blocked or ignored.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

deferred: list[signal.Signals] = []  # those that came during start-up, in order, for the daemon to act on
cleanups: list[Callable[[], None]] = []  # to call if the daemon is stopped during start-up


@contextmanager
def handled() -> Iterator[None]:
    """Defers the signals that ask the daemon to do something, and exits on those that ask it to stop."""
    handlers = {
        signal.SIGHUP: _defer,
        signal.SIGUSR1: _defer,
        signal.SIGUSR2: _defer,
        signal.SIGTERM: _exit,
        signal.SIGINT: _exit,
    }
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        deferred.clear()
        cleanups.clear()


def _defer(number: int, _frame: object) -> None:
    deferred.append(signal.Signals(number))


def _exit(_number: int, _frame: object) -> None:
    # There is nothing to save yet. SystemExit would not do: Python drops an exception that is raised inside a
    # finalizer, and every import runs one.
    try:
        for cleanup in cleanups:
            cleanup()
    finally:
        os._exit(0)
