"""A run comes back from the history as it went in."""

import json
import math
import zlib
from dataclasses import fields

import pytest

from stepwatch.outputs.report import run_report, to_json
from stepwatch.past_runs.past_run import PastRun
from stepwatch.time_use.account import Period, TimeAccount
from support.core import check
from support.lives import LIVES, SETTINGS
from support.logs import steps
from support.world import World


def stored_and_read(view):
    return PastRun.from_stored(7, PastRun(7, view, "node1").to_stored()).view


def comparable(view):
    """Findings are compared by identity, and NaN equals nothing."""
    findings = [[getattr(finding, field.name) for field in fields(finding)] for finding in view.findings]
    texts = {
        "findings": json.dumps(findings, default=dict),
        "history": repr(view.history.points()),
        "loss": repr(view.loss),
    }
    return view._asdict() | texts | {"stacks": dict(view.stacks.activities)}


@pytest.mark.parametrize("life", LIVES, ids=lambda life: life.__name__)
def test_every_field_of_the_view_comes_back(life, tmp_path):
    life(world := World(tmp_path, **SETTINGS))
    (view,) = world.wait(20).daemon.snapshot.runs
    back = stored_and_read(view)
    assert comparable(back) == comparable(view)
    assert to_json(run_report(back, True)) == to_json(run_report(view, True))


def test_the_account_and_figures_that_json_lacks_come_back():
    account = TimeAccount({"training": 9.0, "down": 1.0}, (Period(1, None, {"training": 9.0, "down": 1.0}),), None, "")
    view = check(steps(1, 30, loss=math.inf), name="caf\udce9.log").view._replace(time_account=account)
    back = stored_and_read(view)
    assert (back.time_account, back.loss, back.files) == (account, math.inf, view.files)


def test_fields_and_columns_may_be_added_and_dropped_by_other_releases():
    view = check(steps(1, 30)).view
    saved = json.loads(zlib.decompress(PastRun(7, view, "node1").to_stored()))
    del saved["view"]["learning_rate"], saved["view"]["harmless"], saved["view"]["history"]["columns"]["loss"]
    saved["view"]["watts"], saved["view"]["history"]["columns"]["watts"] = 300, [300] * 30
    back = PastRun.from_stored(7, zlib.compress(json.dumps(saved).encode())).view
    assert (back.learning_rate, back.harmless, back.history.column("loss")) == (None, (), [])
    assert back.history.column("step_seconds") == view.history.column("step_seconds")
