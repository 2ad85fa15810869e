"""Where the state and the history lie when `state_dir` is not set."""

import os
import socket
from pathlib import Path

HISTORY_FILE = "history.db"


def default_folder(port: int) -> Path:
    """A daemon's state. There is one for each daemon, also where several machines share a home folder."""
    return service_folder() or _users_folder() / f"{socket.gethostname()}-{port}"


def history_file(state_dir: Path | None) -> Path:
    """Without a state folder, all of a user's daemons and jobs share one history, whatever their machine and port."""
    return (state_dir or _users_folder()) / HISTORY_FILE


def service_folder() -> Path | None:
    """The folder that systemd has made for the daemon."""
    given = os.environ.get("STATE_DIRECTORY")
    return Path(given.split(":")[0]) if given else None


def _users_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "stepwatch")
