"""Words a list of notifications as one short message for people."""

import re
import time
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, get_args

from stepwatch.findings.kinds import KINDS
from stepwatch.outputs.notify.outbox import Notification
from stepwatch.outputs.notify.route import DaemonInfo
from stepwatch.text.quoting import printable

MAX_TITLE, MAX_BODY = 150, 1800  # Discord takes 2,000 characters for both together
MAX_NAME, MAX_NAMES = 100, 600  # characters for one name and for all lists of names, so that the rest still fits
MAX_LISTED = 5  # notifications that one message describes in full; the rest are only named
LATE_SECONDS = 120.0  # a message that is delayed by more than this says when the event happened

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


def escape_markup(text: str) -> str:
    """Returns text that reads the same, but cannot mention anyone, link or format in a chat.

    This holds only as long as the text does not begin a line.
    """
    return _BREAK_AFTER.sub("\\g<0>\u200b", _UNDERSCORE.sub("ˍ", text.translate(_LOOK_ALIKES)))


def format_time(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(at))


def location(labels: Mapping[str, str]) -> str:
    """Names the run or the machine that an alert is about."""
    if "run" in labels:
        return f"Run {_shorten_name(labels['run'])} on {labels['site']}"
    return f"Machine {labels['host']}"


def topic(notification: Notification) -> str:
    """The heading under which the notification is grouped."""
    if notification.event == "finished":
        return "Finished"
    title = KINDS[notification.alert.labels["kind"]].title
    return title if notification.event == "began" else f"Resolved: {title}"


def compose(
    notifications: list[Notification], daemon: DaemonInfo, now: float, clean: Callable[[str], str] = escape_markup
) -> Message:
    """Builds one message, with the most urgent first. `clean` is applied to everything but the link."""
    notifications = sorted(notifications, key=lambda item: TONES.index(_tone(item)))
    topics: dict[str, list[Notification]] = {}
    for item in notifications:
        topics.setdefault(topic(item), []).append(item)
    first, labels = notifications[0], notifications[0].alert.labels
    if len(notifications) <= MAX_LISTED and all(_name(item) == _name(first) for item in notifications):
        title, link = f"{', '.join(topics)}: {_name(first)}", daemon.link(labels)
        above, below = (
            [location(labels) + _job(labels), *(_describe(item, now) for item in notifications)],
            _details(first, daemon),
        )
    else:
        title, link = "; ".join(f"{name} ({len(items)})" for name, items in topics.items()), daemon.link({})
        above = [f"From stepwatch on {labels.get('site') or labels['host']}"]
        below = [line for name, items in topics.items() for line in _listing(name, items, len(topics), now)]
        below += _details(first, daemon) if len(topics) == 1 else []
    title, *lines = (clean(printable(line)) for line in ["[simulated] " * daemon.is_simulated + title, *above, *below])
    lines.insert(len(above), link)  # early, because a service with a lower limit cuts off the end
    return Message(_truncate(title, MAX_TITLE), _truncate("\n".join(lines), MAX_BODY), _tone(first))


def _listing(heading: str, notifications: list[Notification], topic_count: int, now: float) -> list[str]:
    """The lines of one topic: the first few notifications in full, and the rest by name."""
    # The message's space is divided evenly among its topics.
    listed = max(1, MAX_LISTED // topic_count)
    lines = ["", f"{heading}:", *(f"• {_name(item)}: {_describe(item, now)}" for item in notifications[:listed])]
    if rest := notifications[listed:]:
        lines.append(_truncate(f"• and {len(rest):,} more: {', '.join(map(_name, rest))}", MAX_NAMES // topic_count))
    return lines


def _name(notification: Notification) -> str:
    return _shorten_name(notification.alert.labels.get("run") or notification.alert.labels["host"])


def _tone(notification: Notification) -> Tone:
    if notification.event != "began":
        return "success"
    return "failure" if notification.alert.labels["severity"] == "critical" else "warning"


def _describe(notification: Notification, now: float) -> str:
    alert = notification.alert
    when = (
        f" That was at {format_time(alert.ends_at or alert.starts_at)}." if now > notification.at + LATE_SECONDS else ""
    )
    if notification.event == "resolved":
        ending = "The run has gone on after all." if alert.is_withdrawn else "It is over."
        return f"{ending}{when} Before: {alert.summary}"
    return alert.summary + when


def _details(notification: Notification, daemon: DaemonInfo) -> list[str]:
    """The lines of advice and log evidence for an alert that began."""
    if notification.event != "began":
        return []
    advice = ["", f"What to try: {notification.alert.advice}"] if notification.alert.advice else []
    quoted = [f"│ {line}" for line in notification.alert.evidence if daemon.quotes_logs]
    return advice + ["", *quoted] * bool(quoted)


def _job(labels: Mapping[str, str]) -> str:
    if job := labels.get("slurm_job_id"):
        return f", Slurm job {job}"
    pod = labels.get("workload_pod")
    return f", pod {pod}" if pod and pod not in labels["run"] else ""


def _shorten_name(name: str) -> str:
    """Keeps the end of a long name, since the end of a path says the most."""
    return name if len(name) <= MAX_NAME else "…" + name[1 - MAX_NAME :]


def _truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
