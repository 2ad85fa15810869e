"""One trouble is one message, however many alerts it raises."""

import pytest

from stepwatch.runs.events import GpusLocated
from stepwatch.runs.readings import GpuUse
from support.logs import CUDA_FAULT, steps

LOADER = ("slowdown", {"cause": "data"}), ("data_bound", {})
STRAGGLER = ("straggler", {}), ("slowdown", {"cause": "compute"})
HEAT = ("slowdown", {"cause": "gpu_throttled", "uuid": "GPU-1"}), ("gpu_throttled", {"uuid": "GPU-1"})


class Stage:
    """A healthy run on GPU-1, whose findings the test opens and ends."""

    def __init__(self, simulation):
        self.simulation, self.step = simulation, 0
        self.train(5).simulation.analyzer.apply(GpusLocated(simulation.now, (GpuUse("GPU-1", 1),), [], {}))

    def train(self, seconds):
        self.simulation.play(steps(self.step + 1, self.step + seconds // 5, 5.0), 5.0)
        self.step += seconds // 5
        return self

    def log_of(self, kind):
        return (self.simulation.monitor._machine if kind.startswith("gpu_") else self.simulation.analyzer).findings

    def open(self, kind, details, settle=0, severity="warning"):
        finding = self.log_of(kind).open((kind, self.step), kind, severity, "log")
        finding.details.update(details)
        self.log_of(kind).publish_by(finding, self.simulation.now + settle)
        return finding

    def recover(self, finding):
        self.log_of(finding.kind).recover(finding, self.simulation.now)


@pytest.fixture
def stage(messaging):
    stage = Stage(messaging())
    return stage.train(10)


def test_a_slow_loader_is_one_message_and_both_alerts(messaging, endpoint, other_endpoint):
    simulation = messaging(alertmanager={"url": f"http://{other_endpoint.address}"})
    simulation.write(steps(1, 150)).play(steps(151, 300, 1.0, 0.6), 1.0).play(steps(301, 600), 0.4)
    assert endpoint.headings == ["Slowdown: train.log", "Resolved: Slowdown: train.log"]
    assert endpoint.titles[0].endswith("150% slower, from waiting for data")
    assert {alert["labels"]["kind"] for alert in other_endpoint.accepted[-1]} == {"slowdown", "data_bound"}


def test_a_divergence_that_ends_in_nan_is_never_said_to_have_ended(messaging, endpoint):
    simulation = messaging().play(steps(1, 40, 2.0) + steps(41, 100, 2.0, loss=1e9), 2.0)
    simulation.play(steps(101, 300, 2.0, loss=float("nan")), 2.0)
    assert endpoint.headings == ["Loss diverged: train.log", "Loss is not finite: train.log"]


@pytest.mark.parametrize("pair", [LOADER, STRAGGLER, HEAT], ids=["loader", "straggler", "heat"])
@pytest.mark.parametrize("begins", [1, -1])
@pytest.mark.parametrize("ends", [1, -1])
def test_a_pair_has_one_beginning_and_one_ending_in_any_order(stage, endpoint, pair, begins, ends):
    findings = []
    for kind, details in pair[::begins]:
        findings.append(stage.open(kind, details))
        stage.train(30)
    for finding in findings[::ends]:
        assert len(endpoint.accepted) == 1
        stage.recover(finding)
        stage.train(30)
    stage.train(200)
    assert endpoint.headings == [endpoint.headings[0], f"Resolved: {endpoint.headings[0]}"]
    assert "also" not in endpoint.text


@pytest.mark.parametrize(("settles", "heading"), [(True, "Straggler"), (False, "Waiting for data")])
def test_an_alert_waits_for_the_finding_that_would_explain_it(stage, endpoint, settles, heading):
    straggler = stage.open("straggler", {}, settle=60)
    stage.open("data_bound", {})
    stage.train(30)
    assert endpoint.titles == []
    straggler.active = settles
    stage.train(60)
    assert endpoint.headings == [f"{heading}: train.log"]


def test_what_outlasts_the_trouble_is_told_with_its_ending(stage, endpoint):
    wait = stage.open("data_bound", {})
    stage.train(30).open("slowdown", {"cause": "data"})
    stage.train(30).recover(wait)
    stage.train(200)
    assert len(endpoint.titles) == 2
    assert endpoint.titles[1] == "Slowdown: train.log; also Resolved: Waiting for data"


def test_a_slowdown_long_after_the_wait_for_data_began_is_news(stage, endpoint):
    stage.open("data_bound", {})
    stage.train(3700).open("slowdown", {"cause": "data"})
    stage.train(10)
    assert endpoint.headings == ["Waiting for data: train.log", "Slowdown: train.log"]


def test_a_gpu_that_cools_because_its_slow_run_has_finished_is_no_recovery(stage, endpoint):
    heat = stage.open(*HEAT[1])
    stage.train(30).open(*HEAT[0])
    stage.train(30).simulation.write("Training finished\n").wait(30)
    stage.recover(heat)
    stage.simulation.wait(30)
    assert endpoint.headings == ["GPU throttled: node1", "Finished while still slow: train.log"]
    assert "Runs on it: train.log." in endpoint.text


def test_a_hardware_fault_and_the_crash_that_it_caused_are_one_message(stage, endpoint):
    stage.open("gpu_hardware_fault", {"uuid": "GPU-1"}, settle=8, severity="critical")
    stage.simulation.wait(3).write(CUDA_FAULT).wait(20)
    (title,) = endpoint.titles
    assert title.startswith("CUDA fault: train.log - ") and title.endswith("; also GPU hardware fault: node1")


def test_a_failure_of_the_machine_that_turns_out_to_be_a_runs_has_no_ending(stage, endpoint):
    findings = stage.log_of("gpu_")
    kill = findings.open((), "host_out_of_memory", "critical", "kernel")
    findings.hold(kill, since=stage.simulation.now)
    findings.publish_by(kill, stage.simulation.now)
    stage.train(10)
    findings.withdraw(kill)
    stage.train(200)
    assert endpoint.headings == ["Out of host memory: node1"]
