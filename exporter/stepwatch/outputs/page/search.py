"""Finds runs by the words that the page shows of them."""

import re
from collections.abc import Iterable

from stepwatch.findings.kinds import KINDS
from stepwatch.findings.titles import title_of
from stepwatch.outputs.labels import cause_in_words, summary_of
from stepwatch.outputs.page.attention import COUNTED_AS, RunEntry

# The labels of several words are each one term, or "no training" would also find nanogpt/training.log.
_LABELS = [*COUNTED_AS, "no report", "no output", "ended in trouble", *(kind.title.lower() for kind in KINDS.values())]
_TERM = re.compile(
    "|".join(['"([^"]+)"', *(rf"{re.escape(label)}(?!\S)" for label in _LABELS if " " in label), r"\S+"])
)


def terms_of(query: str) -> list[str]:
    """Its words in lower case, with a label or a phrase in double quotes as one."""
    return [match[1] or match[0] for match in _TERM.finditer(" ".join(query.lower().split()))]


def matching(entries: Iterable[RunEntry], query: str, quotes: bool) -> list[RunEntry]:
    """The runs that have every term in their names and labels, or the whole query in the summary of their trouble.

    `quotes` says whether a failure's own text may be shown, and so whether it may be searched.
    """
    if not (terms := terms_of(query)):
        return list(entries)
    phrase = " ".join(terms)

    def matches(entry: RunEntry) -> bool:
        text = "\n".join(_labels_of(entry)).lower()
        if all(term in text for term in terms):
            return True
        return entry.trouble is not None and phrase in summary_of(entry.trouble, quotes).lower()

    return list(filter(matches, entries))


def _labels_of(entry: RunEntry) -> Iterable[str]:
    run = entry.run
    yield from (run.name, run.state, COUNTED_AS[entry.label.word], entry.note, *run.labels.values())
    if entry.ended_in_trouble:
        yield from ("ended in trouble", "lasted until the run ended")
    for finding in entry.findings:
        if finding.severity != "info":
            yield from (title_of(finding.kind, finding.details), finding.kind)
            if cause := cause_in_words(finding):
                yield f"cause: {cause}"
