"""News as one short message for people."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, get_args

from stepwatch.findings.kinds import KINDS
from stepwatch.outputs.notify.outbox import News
from stepwatch.outputs.notify.route import Sender
from stepwatch.text.quoting import printable

MAX_TITLE, MAX_BODY = 150, 1800  # Discord takes 2,000 characters for both together
MAX_NAME, MAX_NAMES = 100, 600
LISTED = 5  # events told in full
LATE = 120.0  # seconds after which a message says when it happened

Tone = Literal["failure", "warning", "success", "info"]
TONES: tuple[Tone, ...] = get_args(Tone)  # the most urgent first

# No escape works in every chat, and some have none. A look-alike or a zero-width space works in all of them.
_LOOK_ALIKES = str.maketrans("<>*~`", "‹›∗∼'")
_UNDERSCORE = re.compile(r"(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")  # one inside a word is never emphasis
_BREAK_AFTER = re.compile(
    r"""(?x)
      @(?=\S)                       # a mention
    | \](?=[(\[]) | :(?=//)         # a link
    | :(?=[a-z0-9_+ˍ-]{1,40}+:)     # an emoji
    | &(?=\#?\w{1,10}+;)            # an entity
    | \|(?=\|) | \{(?=\{)           # Discord's spoilers, Teams's functions
    """
)


class Message(NamedTuple):
    title: str
    body: str
    tone: Tone


def defuse(text: str) -> str:
    """Reads the same, but cannot mention anyone, link or format in a chat, as long as it does not begin a line."""
    return _BREAK_AFTER.sub("\\g<0>\u200b", _UNDERSCORE.sub("ˍ", text.translate(_LOOK_ALIKES)))


def clock_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


def place(labels: Mapping[str, str]) -> str:
    if "run" in labels:
        return f"Run {_short(labels['run'])} on {labels['site']}"
    return f"Machine {labels['host']}"


def topic(news: News) -> str:
    """News of one topic stands under one heading."""
    if news.event == "finished":
        return "Finished"
    title = KINDS[news.alert.labels["kind"]].title
    return title if news.event == "began" else f"Resolved: {title}"


def compose(news: list[News], sender: Sender, now: float, clean: Callable[[str], str] = defuse) -> Message:
    """`clean` is applied to everything but the link."""
    news = sorted(news, key=lambda item: TONES.index(_tone(item)))
    topics: dict[str, list[News]] = {}
    for item in news:
        topics.setdefault(topic(item), []).append(item)
    first, labels = news[0], news[0].alert.labels
    if len(news) <= LISTED and all(_name(item) == _name(first) for item in news):
        title, link = f"{', '.join(topics)}: {_name(first)}", sender.link(labels)
        above, below = [place(labels) + _job(labels), *(_told(item, now) for item in news)], _details(first, sender)
    else:
        title, link = "; ".join(f"{name} ({len(items)})" for name, items in topics.items()), sender.link({})
        above = [f"From stepwatch on {labels.get('site') or labels['host']}"]
        below = [line for name, items in topics.items() for line in _listing(name, items, len(topics), now)]
        below += _details(first, sender) if len(topics) == 1 else []
    title, *lines = (clean(printable(line)) for line in ["[simulated] " * sender.is_simulated + title, *above, *below])
    lines.insert(len(above), link)  # early, because a service with a lower limit cuts off the end
    return Message(_cut(title, MAX_TITLE), _cut("\n".join(lines), MAX_BODY), _tone(first))


def _listing(heading: str, news: list[News], sharers: int, now: float) -> list[str]:
    """The first few in full and the rest by name, in a share of the message."""
    listed = max(1, LISTED // sharers)
    lines = ["", f"{heading}:", *(f"• {_name(item)}: {_told(item, now)}" for item in news[:listed])]
    if rest := news[listed:]:
        lines.append(_cut(f"• and {len(rest):,} more: {', '.join(map(_name, rest))}", MAX_NAMES // sharers))
    return lines


def _name(news: News) -> str:
    return _short(news.alert.labels.get("run") or news.alert.labels["host"])


def _tone(news: News) -> Tone:
    if news.event != "began":
        return "success"
    return "failure" if news.alert.labels["severity"] == "critical" else "warning"


def _told(news: News, now: float) -> str:
    alert = news.alert
    when = f" That was at {clock_time(alert.ends_at or alert.starts_at)}." if now > news.at + LATE else ""
    if news.event == "resolved":
        ending = "The run has gone on after all." if alert.is_withdrawn else "It is over."
        return f"{ending}{when} Before: {alert.summary}"
    return alert.summary + when


def _details(news: News, sender: Sender) -> list[str]:
    if news.event != "began":
        return []
    advice = ["", f"What to try: {news.alert.advice}"] if news.alert.advice else []
    quoted = [f"│ {line}" for line in news.alert.evidence if sender.quotes_logs]
    return advice + ["", *quoted] * bool(quoted)


def _job(labels: Mapping[str, str]) -> str:
    if job := labels.get("slurm_job_id"):
        return f", Slurm job {job}"
    pod = labels.get("workload_pod")
    return f", pod {pod}" if pod and pod not in labels["run"] else ""


def _short(name: str) -> str:
    """The end of a long path says the most."""
    return name if len(name) <= MAX_NAME else "…" + name[1 - MAX_NAME :]


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
