"""Who is told what, and how often."""

import pytest

from stepwatch.outputs.notify import outbox
from stepwatch.outputs.notify.wording import MAX_BODY
from stepwatch.runs.readings import ProcessReading
from support.logs import CUDA_FAULT, OUT_OF_MEMORY, steps, traceback
from support.receivers import Notifying

DEATH = steps(1, 10) + OUT_OF_MEMORY
WHOLE_RUN = steps(1, 20, total=20)
TOLD = "Out of GPU memory: train.log"


@pytest.fixture
def messaging(endpoint):
    return lambda **settings: Notifying(notify=f"json://{endpoint.address}/hook", **settings)


def slow_down(simulation):
    return simulation.play(steps(1, 150), 0.4).play(steps(151, 300, 1.0), 1.0)


def test_a_failure_is_one_message_that_explains_it(messaging, endpoint):
    messaging().write(DEATH, "exp_7/slurm-4411.out").wait(8)
    (message,) = endpoint.accepted
    assert (message["title"], message["type"]) == ("Out of GPU memory: exp_7/slurm-4411.out", "failure")
    where, what, link, _, advice, *_, quoted = message["message"].splitlines()
    assert where == "Run exp_7/slurm-4411.out on lab, Slurm job 4411"
    assert "after step 10" in what
    assert link == "http://127.0.0.1:10777/run?name=exp_7%2Fslurm-4411.out"
    assert advice.startswith("What to try: ")
    assert quoted == "│ torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB."


def test_no_log_line_is_quoted_where_that_is_forbidden(messaging, endpoint):
    messaging(web={"quote_logs": "never"}).write(DEATH).wait(8)
    assert "OutOfMemoryError" not in endpoint.accepted[0]["message"]


def test_a_daemon_that_listens_everywhere_links_to_its_host(messaging, endpoint):
    messaging(web={"listen_address": ":10777"}).write(DEATH).wait(8)
    assert "\nhttp://node1:10777/run?name=train.log\n" in endpoint.accepted[0]["message"]


def test_a_simulated_failure_says_so(messaging, endpoint):
    simulation = messaging()
    simulation.monitor.is_simulated = True
    simulation.write(DEATH).wait(8)
    assert endpoint.titles == [f"[simulated] {TOLD}"]


def test_the_end_of_a_failures_hold_is_no_news(messaging, endpoint):
    simulation = messaging().write(DEATH).wait(2000)
    assert endpoint.titles == [TOLD]
    assert simulation.store.get("outbox")["news"] == []


def test_a_recovery_is_told(messaging, endpoint):
    slow_down(messaging()).play(steps(301, 500), 0.4)
    assert endpoint.titles == ["Slowdown: train.log", "Resolved: Slowdown: train.log"]
    assert [message["type"] for message in endpoint.accepted] == ["warning", "success"]


def test_a_slowdown_that_ends_in_death_is_not_called_resolved(messaging, endpoint):
    slow_down(messaging()).write(OUT_OF_MEMORY).wait(600)
    assert endpoint.titles == ["Slowdown: train.log", TOLD]


def test_a_slow_loader_is_one_message_and_both_alerts(messaging, endpoint, other_endpoint):
    simulation = messaging(alertmanager={"url": f"http://{other_endpoint.address}"})
    simulation.play(steps(1, 150), 0.4).play(steps(151, 300, 1.0, 0.6), 1.0).play(steps(301, 600), 0.4)
    assert endpoint.titles == ["Slowdown: train.log", "Resolved: Slowdown: train.log"]
    assert {alert["labels"]["kind"] for alert in other_endpoint.accepted[-1]} == {"slowdown", "data_bound"}


@pytest.mark.parametrize(("settles", "title"), [(True, "Straggler"), (False, "Waiting for data")])
def test_waiting_for_data_is_told_only_if_what_would_explain_it_passes(messaging, endpoint, settles, title):
    simulation = messaging().play(steps(1, 5, 1.0, 0.6), 1.0)
    findings = simulation.analyzer.findings
    straggler = findings.open((), "straggler", "warning", "log")
    findings.publish_by(straggler, simulation.now + 210)
    simulation.play(steps(6, 200, 1.0, 0.6), 1.0)
    assert (simulation.published, endpoint.titles) == (["data_bound"], [])
    straggler.active = settles
    simulation.play(steps(201, 260, 1.0, 0.6), 1.0)
    assert endpoint.titles == [f"{title}: train.log"]


def test_the_machines_condition_is_resolved_and_its_withdrawn_failure_is_not(messaging, endpoint):
    simulation = messaging()
    findings = simulation.monitor._machine.findings
    hot = findings.open((1,), "gpu_throttled", "warning", "nvml")
    kill = findings.open((2,), "host_out_of_memory", "critical", "kernel")
    hot.details["uuid"] = "GPU-2"
    findings.hold(kill, since=simulation.now)
    for finding in hot, kill:
        findings.publish_by(finding, simulation.now)
    simulation.wait(5)
    findings.end(hot, simulation.now)
    findings.withdraw(kill)
    simulation.wait(5)
    assert endpoint.titles == ["Out of host memory, GPU throttled: node1", "Resolved: GPU throttled: node1"]


@pytest.mark.parametrize(("status", "titles"), [(200, [TOLD, f"Resolved: {TOLD}"]), (503, [])])
def test_an_error_that_was_handled_after_all_is_taken_back_or_never_told(messaging, endpoint, status, titles):
    endpoint.status = status
    handled = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"
    simulation = messaging().play(steps(1, 10), 0.4).write(handled).wait(20).play(steps(11, 30), 0.4)
    assert endpoint.requests
    endpoint.status = 200
    simulation.play(steps(31, 90), 0.4)
    assert endpoint.titles == titles


def test_a_crash_loop_is_one_message(messaging, endpoint):
    simulation = messaging()
    for _ in range(20):
        simulation.write(DEATH).wait(120)
    assert endpoint.titles == [TOLD]


def test_a_storm_of_runs_is_one_message(messaging, endpoint):
    simulation = messaging()
    for number in range(200):
        simulation.write(steps(1, 10) + (OUT_OF_MEMORY if number % 4 else CUDA_FAULT), f"{'deep/' * 40}{number}.log")
    simulation.wait(60)
    (message,) = endpoint.accepted
    assert message["title"] == "CUDA fault (50); Out of GPU memory (150)"
    assert len(message["message"]) <= MAX_BODY
    assert "and 48 more: …" in message["message"]


def test_a_small_storm_names_every_run(messaging, endpoint):
    simulation, names = messaging(), [f"sweep/lr-{number}.log" for number in range(30)]
    for name in names:
        simulation.write(DEATH, name)
    simulation.wait(8)
    assert all(name in endpoint.accepted[0]["message"] for name in names)


def test_two_troubles_of_one_run_are_one_message_about_that_run(messaging, endpoint):
    messaging().write(DEATH + steps(1, 10) + CUDA_FAULT).wait(8)
    assert endpoint.titles == ["Out of GPU memory, CUDA fault: train.log"]
    assert "/run?name=train.log" in endpoint.accepted[0]["message"]


def test_a_loop_that_writes_a_new_log_each_time_is_told_ever_more_seldom_and_in_full(messaging, endpoint):
    simulation = messaging()
    for number in range(120):
        simulation.write(DEATH, f"slurm-{number}.out").wait(30)
    simulation.wait(300)
    counts = [int(title.partition("(")[2][:-1] or 1) for title in endpoint.titles]
    assert (sum(counts), len(counts), max(counts)) == (120, 17, 10)


def test_another_kind_of_trouble_does_not_wait_behind_a_storm(messaging, endpoint):
    simulation = messaging()
    for number in range(30):
        simulation.write(DEATH, f"{number}.log").wait(30)
    simulation.write(steps(1, 10) + traceback("OSError: [Errno 28] No space left on device")).wait(8)
    assert "Disk full" in endpoint.titles[-1]


def test_a_message_outlasts_an_outage_a_restart_and_its_alert(messaging, endpoint):
    endpoint.status = 502
    simulation = messaging().write(DEATH).wait(1000).restart().wait(10)
    assert (simulation.metric("up"), simulation.metric("pending")) == ({"json": 0}, {"json": 1})
    endpoint.status = 200
    simulation.wait(10).restart().wait(600)
    (message,) = endpoint.accepted
    assert "That was at 2026-01-01 00:00 UTC." in message["message"]
    assert "│ torch.OutOfMemoryError" in message["message"]


def test_a_restart_tells_nobody_again(messaging, endpoint):
    messaging().write(DEATH).wait(20).restart().write(DEATH, live=False, age=25).wait(600)
    assert endpoint.titles == [TOLD]


def test_a_mended_url_gets_the_backlog_and_an_added_one_does_not(messaging, endpoint, other_endpoint):
    endpoint.status = 404
    mended, added = (f"json://{other_endpoint.address}/{path}" for path in ("mended", "added"))
    simulation = messaging().write(DEATH).wait(20).restart(notify=mended).wait(5)
    simulation.restart(notify=[added, mended]).wait(5)
    assert [request.path for request in other_endpoint.requests] == ["/mended"]


def test_the_backlog_is_bounded_and_what_is_dropped_is_counted(messaging, endpoint, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_NOTIFICATIONS", 3)
    endpoint.status = 503
    simulation = messaging()
    for number in range(5):
        simulation.write(DEATH, f"{number}.log").wait(10)
    endpoint.status = 200
    simulation.wait(30)
    assert endpoint.titles == ["Out of GPU memory (3)"]
    assert "4.log" in endpoint.accepted[0]["message"]
    assert simulation.monitor.error_counters.dropped["notifications"] == 2


@pytest.mark.parametrize("is_wanted", [False, True])
def test_finishing_is_told_to_those_who_ask_once_for_each_time(messaging, endpoint, is_wanted):
    simulation = messaging(notify_finished=is_wanted).wait(1).play(WHOLE_RUN, 0.4).wait(60)
    simulation = simulation.restart().write(WHOLE_RUN, live=False, age=1).wait(60)
    assert endpoint.titles == ["Finished: train.log"] * is_wanted
    simulation.play(WHOLE_RUN, 0.4).wait(60)
    assert endpoint.titles == ["Finished: train.log"] * 2 * is_wanted


def test_a_run_that_finished_before_the_first_start_is_not_told_but_one_during_a_restart_is(messaging, endpoint):
    simulation = messaging(notify_finished=True).wait(1).write(WHOLE_RUN, "before.log", live=False, age=60).wait(60)
    simulation.restart(60).write(WHOLE_RUN, "during.log", live=False, age=30).wait(60)
    assert endpoint.titles == ["Finished: during.log"]
    assert "Finished at step 20. The last loss was 1.5." in endpoint.accepted[0]["message"]


def test_a_job_that_lives_on_after_its_last_step_may_have_ended_only_an_epoch(messaging, endpoint):
    simulation = messaging(notify_finished=True).wait(1).play(WHOLE_RUN, 0.4)
    simulation.see(ProcessReading(simulation.now, frozenset({7}), 0.0, 0, 0))
    simulation.wait(60)
    assert endpoint.titles == []
    simulation.see(ProcessReading(simulation.now, frozenset(), 0.0, 0, 0))
    simulation.wait(10)
    assert endpoint.titles == ["Finished: train.log"]


def test_a_run_that_dies_while_saving_has_not_finished(messaging, endpoint):
    simulation = messaging(notify_finished=True).wait(1).play(WHOLE_RUN, 0.4).wait(3)
    simulation.write(traceback("OSError: [Errno 28] No space left on device")).wait(60)
    assert endpoint.titles == ["Disk full: train.log"]
