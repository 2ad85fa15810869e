"""Fills the templates. Everything that is put into them is escaped."""

import os
import time
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from stepwatch import __version__
from stepwatch.findings.titles import title_of
from stepwatch.gpus.problems import explain
from stepwatch.outputs.labels import cost, outcome, summary_of
from stepwatch.outputs.page import assets, attention
from stepwatch.outputs.page.charts import Charts, number, sparkline
from stepwatch.outputs.verdict import caveat, memory_gap, verdict
from stepwatch.stacks.wording import PROBLEMS
from stepwatch.text.quoting import printable
from stepwatch.units import duration, roughly, size
from stepwatch.views import Snapshot

if TYPE_CHECKING:
    import jinja2


def render(template: str, snapshot: Snapshot, *, is_live: bool, quotes: bool, **values: Any) -> str:
    """Renders one page.

    `is_live` is true if the page is served, and false if it is written to a file. `quotes` says whether it may show log
    lines.
    """
    page = _environment().get_template(template)
    return page.render(snapshot=snapshot, now=snapshot.at, is_live=is_live, quotes=quotes, **values)


def run_link(name: str) -> str:
    """The link to a run's page."""
    # It is relative, like every link on the page, so that a proxy may serve the page under any path.
    return "run?name=" + quote(name, safe="/")


def _date(timestamp: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(timestamp))
    except (OverflowError, OSError, ValueError):  # a log may give any time
        return "an unknown time"


def _prose(text: str) -> Any:
    """Escapes the text, and turns what is between backticks, such as a command in advice, into <code>."""
    from markupsafe import Markup

    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(Markup("<code>%s</code>") % part if index % 2 else part for index, part in enumerate(parts))


@cache
def _template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # imported late, since most daemons are only scraped and never asked for the page

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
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
        title_of=title_of,
        assets=assets,
        caveat=caveat,
        cost=cost,
        explain=explain,
        memory_gap=memory_gap,
        outcome=outcome,
        run_link=run_link,
        sparkline=sparkline,
        summary_of=summary_of,
        stack_problems=PROBLEMS,
        attention=attention,
        verdict=verdict,
        version=__version__,
    )
    return environment
