"""Serve simulated jobs and GPUs. No real log or GPU is read, and alerts go only where this command's flags say."""

import argparse
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stepwatch import clock, early_signals
from stepwatch.commands.serve import serve
from stepwatch.config import add_flags, load_settings
from stepwatch.demo.node import HOST, RUN_RULES
from stepwatch.demo.player import Player
from stepwatch.errors import UserError
from stepwatch.monitor import Monitor
from stepwatch.settings import Settings
from stepwatch.text.quoting import printable

CONDITION_SETTLE = 15  # seconds, so that every alert is up within half a minute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, "web", "log", "notify", "alertmanager")
    parser.add_argument(
        "--state-dir", metavar="DIR", help="Where to make the demo's own folder, which is removed when it ends."
    )


def run(arguments: argparse.Namespace) -> int:
    flags = vars(arguments)
    with _temporary_folder(load_settings(flags, os.environ).state_dir) as name:
        folder = Path(name)
        monitor = Monitor(demo_settings(flags, os.environ, folder), is_simulated=True)
        serve(
            monitor, lambda: demo_settings(flags, os.environ, folder), [Player(monitor, folder, clock.now().monotonic)]
        )
    return 0


def demo_settings(flags: Mapping[str, Any], environment: Mapping[str, str], folder: Path) -> Settings:
    """The settings of the demo's daemon."""
    # The file and the environment may be a real daemon's, so only `web` and `log` are taken from them. Where alerts go
    # is taken from the flags alone.
    given, typed = load_settings(flags, environment), load_settings({**flags, "config": None}, {})
    return Settings.model_validate(
        {
            "web": given.web,
            "log": given.log,
            "notify": typed.notify,
            "alertmanager": typed.alertmanager,
            "paths": [str(folder)],
            "kernel_log": os.devnull,
            "state_dir": folder / ".state",
            "gpu": {"enabled": False},
            "host": HOST,
            "site": HOST,
            "runs": RUN_RULES,
            "alerts": {"condition_settle": CONDITION_SETTLE},
        }
    )


def _temporary_folder(parent: Path | None) -> tempfile.TemporaryDirectory[str]:
    try:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="stepwatch-demo-", dir=parent)
    except OSError as error:
        place = printable(str(parent or "the temporary folder"))
        raise UserError(f"cannot write in {place}: {error.strerror}; give another --state-dir") from None
    early_signals.cleanups.append(folder.cleanup)
    return folder
