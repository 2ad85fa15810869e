"""Fills the templates. Everything that is put into them is escaped."""

import base64
import hashlib
import os
import time
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from stepwatch import __version__
from stepwatch.findings.kinds import KINDS
from stepwatch.gpus.problems import explain
from stepwatch.outputs.page import attention
from stepwatch.outputs.page.charts import Charts, number, sparkline
from stepwatch.outputs.verdict import memory_gap, verdict
from stepwatch.text.quoting import printable
from stepwatch.units import duration, size
from stepwatch.views import Snapshot

if TYPE_CHECKING:
    import jinja2

DAYS_FROM = 48 * 3600  # seconds; a shorter age is given in hours, since "1 day" would be too coarse


def render(template: str, snapshot: Snapshot, *, is_live: bool, quotes: bool, **values: Any) -> str:
    """`is_live`: served, and not written to a file. `quotes`: it may show log lines."""
    page = _environment().get_template(template)
    return page.render(snapshot=snapshot, now=snapshot.at, is_live=is_live, quotes=quotes, **values)


@cache
def security_policy() -> str:
    """Allows the page's own style and script, by their hashes, and asking the daemon for the page again."""
    style, script = (
        base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode() for name in ("page.css", "page.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'"
    )


def run_link(name: str) -> str:
    """Relative, like every link on the page, so that a proxy may put it under any path."""
    return "run?name=" + quote(name, safe="/")


def roughly(seconds: float) -> str:
    for limit, unit, name in (60, 1, "s"), (3600, 60, "min"), (DAYS_FROM, 3600, "h"):
        if seconds < limit:
            return f"{max(seconds, 0) // unit:.0f} {name}"
    return f"{seconds / 86400:,.0f} days"


def _date(timestamp: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(timestamp))
    except (OverflowError, OSError, ValueError):  # a log may give any time
        return "an unknown time"


def _prose(text: str) -> Any:
    """Advice has commands between backticks."""
    from markupsafe import Markup

    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


@cache
def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # not before the page is first asked for: most daemons are only scraped

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        absolute=os.path.abspath,
        count="{:,.0f}".format,
        counted=attention.counted,
        date=_date,
        duration=duration,
        number=number,
        percent="{:.0%}".format,
        printable=lambda value: printable(str(value)),
        prose=_prose,
        roughly=roughly,
        size=size,
    )
    environment.globals.update(
        Charts=Charts,
        KINDS=KINDS,
        asset=_asset,
        explain=explain,
        memory_gap=memory_gap,
        run_link=run_link,
        security_policy=security_policy,
        sparkline=sparkline,
        attention=attention,
        verdict=verdict,
        version=__version__,
    )
    return environment
