"""From findings to alerts: the board by itself, and behind the real detectors."""

import json
from dataclasses import asdict

import pytest

from stepwatch.alerts import KEEP_RESOLVED, LONGEST_REREADING, MAX_FAILURES, REDISCOVERY, Alert, AlertTracker
from stepwatch.findings import KINDS, Finding
from support.core import Simulation
from support.logs import CUDA_FAULT, OUT_OF_MEMORY, steps, traceback

RUN = {"run": "train.log", "site": "lab"}
MACHINE = {"host": "node1"}


def condition(id="c", kind="slowdown", at=60, severity=None, **details):
    return Finding(id, kind, severity or KINDS[kind].severity, details=details, publish_at=at)


def failure(id="f", kind="crash", at=8, summary="It died."):
    return Finding(id, kind, "critical", summary=summary, publish_at=at, holds_until=at + 892)


def review(board, now, *findings, owner=RUN, is_complete=True):
    board.review(now, [(owner, finding) for finding in findings], is_complete)
    return list(board.firing.values())


def restarted(board, now, into=None):
    saved = json.dumps([asdict(alert) for alert in [*board.firing.values(), *board.resolved]])
    into = into or AlertTracker()
    into.restore([Alert(**fields) for fields in json.loads(saved)], now)
    return into


def restart(simulation, downtime=5):
    after = Simulation()
    after.now = simulation.now + downtime
    restarted(simulation.monitor.board, after.now, after.monitor.board)
    return after


def test_a_finding_is_published_once_it_has_settled():
    board, slow = AlertTracker(), condition(cause="data")
    assert not review(board, 59, slow)
    (alert,) = review(board, 61, slow)
    assert (alert.name, alert.starts_at) == ("StepwatchSlowdown", 60)
    assert alert.labels == {"kind": "slowdown", "severity": "warning", "cause": "data", **RUN}
    review(board, 62, slow)
    assert board.totals == dict.fromkeys(KINDS, 0) | {"slowdown": 1}


def test_a_condition_that_passes_before_it_settles_is_never_published():
    board, slow = AlertTracker(), condition()
    slow.end(30)
    assert not review(board, 61, slow) + board.resolved


def test_later_evidence_changes_the_words_and_not_the_labels():
    board, death = AlertTracker(), failure(kind="collective_failure")
    (alert,) = review(board, 10, death)
    labels = dict(alert.labels)
    death.kind, death.summary, death.details, death.publish_at = "cuda_fault", "Rank 3.", {"uuid": "GPU-1"}, 500
    assert review(board, 20, death, owner=RUN | {"slurm_job_id": "7"}) == [alert]
    assert (alert.labels, alert.summary, alert.starts_at) == (labels, "Rank 3.", 8)


def test_a_condition_holds_until_recovery():
    board, slow = AlertTracker(), condition()
    assert review(board, 100_000, slow)
    slow.end(100_001)
    assert not review(board, 100_002, slow)
    assert [alert.ends_at for alert in board.resolved] == [100_002]
    review(board, 100_002 + KEEP_RESOLVED)
    assert not board.resolved


def test_a_condition_that_comes_back_begins_after_its_first_episode():
    board, slow = AlertTracker(), condition()
    review(board, 61, slow)
    review(board, 100)
    assert review(board, 200, slow)[0].starts_at == 100


def test_a_failure_holds_for_its_time_though_its_run_is_gone():
    board = AlertTracker()
    review(board, 10, failure())
    assert review(board, 899)
    assert not review(board, 905)
    assert [(alert.ends_at, alert.is_withdrawn) for alert in board.resolved] == [(900, False)]


def test_a_failure_that_was_nothing_is_withdrawn_at_once():
    board, death = AlertTracker(), failure()
    review(board, 10, death)
    death.withdraw()
    assert not review(board, 11)
    assert board.resolved[0].is_withdrawn


def test_a_repeat_extends_the_alert_in_whatever_order_it_is_listed():
    board, first, second = AlertTracker(), failure("1"), failure("2", at=608)
    review(board, 10, first)
    review(board, 610, second, first)
    (alert,) = review(board, 1499)
    assert (alert.id, alert.starts_at, board.totals["crash"]) == ("1", 8, 1)
    assert not review(board, 1500)


@pytest.mark.parametrize(
    ("owner", "findings"),
    [
        (RUN, [failure("1"), failure("2", "disk_full")]),
        (RUN, [condition("1", "stall"), condition("2", "stall", severity="critical")]),
        (RUN, [condition("1", "memory_growth", cause="gpu"), condition("2", "memory_growth", cause="host")]),
        (MACHINE, [condition("1", "gpu_throttled", uuid="GPU-1"), condition("2", "gpu_throttled", uuid="GPU-2")]),
    ],
)
def test_different_troubles_are_different_alerts(owner, findings):
    assert len(review(AlertTracker(), 100, *findings, owner=owner)) == 2


def test_info_is_published_and_notifies_nobody():
    (alert,) = review(AlertTracker(), 61, condition(kind="timer_not_reset"))
    assert not alert.notifies


def test_a_condition_found_again_after_a_restart_is_the_same_alert():
    board = AlertTracker()
    (before,) = review(board, 61, condition(cause="gpu_throttled"))
    board, again = restarted(board, 1000), condition("other", at=1060, cause="unknown")
    assert review(board, 1001, again) == review(board, 5000, again) == [before]
    assert not board.totals["slowdown"]


def test_a_restored_condition_waits_for_the_logs_to_be_read_but_not_for_ever():
    board = AlertTracker()
    review(board, 61, condition())
    patient, busy = restarted(board, 1000), restarted(board, 1000)
    assert review(patient, 2000, is_complete=False)
    assert review(patient, 1999 + REDISCOVERY)
    assert not review(patient, 2000 + REDISCOVERY)
    assert not review(busy, 1000 + LONGEST_REREADING, is_complete=False)


def test_past_failures_are_bounded():
    board = AlertTracker()
    board.review(10, [({"run": str(n)}, failure(str(n))) for n in range(2 * MAX_FAILURES)], True)
    review(board, 2000)
    assert len(board.resolved) == MAX_FAILURES
    review(board, 8 * 86_400)
    assert not board.resolved


def test_a_cascade_is_one_alert_within_ten_seconds():
    simulation = Simulation().play(steps(1, 10), 0.4)
    simulation.write(traceback("RuntimeError: NCCL communicator was aborted on rank 1.", "[rank1]: ")).wait(2)
    assert not simulation.write(OUT_OF_MEMORY).wait(2).published
    assert simulation.wait(6).published == ["gpu_out_of_memory"]


def test_a_crash_loop_is_one_alert():
    simulation = Simulation()
    for _ in range(12):
        simulation.play(steps(1, 10), 0.4).write(OUT_OF_MEMORY).wait(300)
        assert simulation.published == ["gpu_out_of_memory"]
    assert simulation.monitor.board.totals["gpu_out_of_memory"] == 1
    assert not simulation.wait(610).published


@pytest.mark.parametrize(("age", "published"), [(600, ["gpu_out_of_memory"]), (1000, [])])
def test_a_failure_older_than_its_hold_is_in_the_report_only(age, published):
    simulation = Simulation().write(steps(1, 10) + OUT_OF_MEMORY, live=False, age=age).wait(20)
    assert (simulation.kinds, simulation.published) == (["gpu_out_of_memory"], published)


def test_a_failure_read_again_after_a_restart_keeps_its_start():
    before = Simulation().play(steps(1, 10), 0.4).write(OUT_OF_MEMORY).wait(100)
    after = restart(before).write(steps(1, 10) + OUT_OF_MEMORY, live=False, age=105).wait(30)
    assert after.monitor.board.firing == before.monitor.board.firing
    assert not any(after.monitor.board.totals.values())


@pytest.mark.parametrize(("up", "down"), [(7200, 5), (100, 7200)])
def test_a_past_failure_stays_past_though_its_log_was_written_just_before_a_restart(up, down):
    before = Simulation().play(steps(1, 10), 0.4).write(OUT_OF_MEMORY).wait(up)
    after = restart(before, down).wait(1)
    after.write(steps(1, 10) + OUT_OF_MEMORY + "syncing files\n", live=False, age=20).wait(120)
    assert (after.kinds, after.published) == (["gpu_out_of_memory"], [])
    assert after.play(steps(1, 10), 0.4).write(OUT_OF_MEMORY).wait(10).published == ["gpu_out_of_memory"]


def test_a_new_failure_while_the_daemon_was_down_is_published():
    before = Simulation().play(steps(1, 10), 0.4).write(OUT_OF_MEMORY).wait(7200)
    text = steps(1, 10) + OUT_OF_MEMORY + steps(1, 10) + CUDA_FAULT
    assert restart(before, 100).write(text, live=False, age=20).wait(10).published == ["cuda_fault"]


def test_a_past_failure_that_goes_on_after_a_restart_is_published_again():
    board, endless = AlertTracker(), failure(kind="loss_nonfinite")
    review(board, 10, endless)
    board = restarted(board, 5000)
    review(board, 5000)
    endless.holds_until = 5900
    assert not review(board, 5001, endless)
    endless.holds_until = 6000
    assert review(board, 5100, endless)
