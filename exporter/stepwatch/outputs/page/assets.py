"""The page's style and script. Both are written into every page, so that it loads nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

# The files in static/. A later style overrides an earlier one, and a later script may use an earlier one.
STYLES = ("theme.css", "frame.css", "runs.css", "tables.css", "gpus.css", "charts.css", "time.css", "compare.css")
SCRIPTS = ("morph.js", "place.js", "readings.js", "updates.js")


@cache
def style() -> str:
    return _joined(STYLES)


@cache
def script() -> str:
    return '"use strict";\n' + _joined(SCRIPTS)


@cache
def security_policy() -> str:
    """The Content-Security-Policy. It allows the page's own style and script, by hash, and refetching the page."""
    return (
        f"default-src 'none'; style-src '{_hash(style())}'; script-src '{_hash(script())}'; "
        "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'"
    )


def _joined(names: tuple[str, ...]) -> str:
    return "".join((files(__package__) / "static" / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
