"""The `stepwatch` command. It imports next to nothing until a daemon's signals are taken care of."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

from stepwatch import early_signals

DAEMON_COMMANDS = ("serve", "demo")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    is_daemon = sys.platform == "linux" and bool(words) and words[0] in DAEMON_COMMANDS
    with early_signals.handled() if is_daemon else nullcontext():
        from stepwatch.dispatch import dispatch

        return dispatch(words)
