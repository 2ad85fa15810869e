"""One run of the history."""

import json
import zlib
from typing import Any, NamedTuple

from stepwatch.findings.kinds import SEVERITIES
from stepwatch.findings.titles import title_of
from stepwatch.outputs.labels import run_label
from stepwatch.outputs.report import run_report
from stepwatch.outputs.verdict import worst
from stepwatch.past_runs.stored_view import load_view, save_view
from stepwatch.past_runs.summary import RunSummary
from stepwatch.text.quoting import printable
from stepwatch.views import FindingView, RunView


class PastRun(NamedTuple):
    """Its view is as the run last ended, and serves wherever a live run's does."""

    id: int
    view: RunView
    host: str  # the machine that watched it

    @property
    def ended_at(self) -> float:
        return self.view.heard_at

    def report(self, quotes: bool = True) -> dict[str, Any]:
        """As in the report of `check`, with what only the history knows."""
        return {"id": self.id, "ended_at": self.ended_at, "host": self.host, **run_report(self.view, quotes)}

    def to_stored(self) -> bytes:
        return zlib.compress(json.dumps({"host": self.host, "view": save_view(self.view)}).encode())

    @classmethod
    def from_stored(cls, id: int, stored: bytes) -> "PastRun":
        """Raises ValueError if the bytes are damaged."""
        try:
            saved = json.loads(zlib.decompress(stored))
            return cls(id, load_view(saved["view"]), saved["host"])
        except (zlib.error, LookupError, TypeError) as error:
            raise ValueError(str(error)) from error


def summarize(run: RunView, id: int | None = None) -> RunSummary:
    label, account, trouble = run_label(run), run.time_account, main_trouble(run)
    return RunSummary(
        id=id,
        name=printable(run.name),
        state=run.state,
        word=label.word,
        tone=label.tone,
        ended_at=run.heard_at,
        wall_seconds=account.wall_seconds if account else None,
        step=run.step,
        step_seconds=run.median_step_seconds,
        goodput_ratio=account.goodput_ratio if account else None,
        trouble=title_of(trouble.kind, trouble.details) if trouble else None,
        severity=trouble.severity if trouble else None,
    )


def main_trouble(run: RunView) -> FindingView | None:
    """The worst of those that hold. Failing that, the most severe of those that are over, and of equals the dearest."""
    troubles = [finding for finding in reversed(run.findings) if finding.severity != "info"]
    return worst(run.findings) or max(troubles, key=_weight, default=None)


def _weight(finding: FindingView) -> tuple[int, float]:
    return SEVERITIES.index(finding.severity), finding.details.get("lost_seconds", 0)
