"""`stepwatch demo`: the command itself, and hours of its simulation on a simulated clock."""

import asyncio
import os

import pytest

from stepwatch.commands.demo import demo_settings
from stepwatch.demo import player
from stepwatch.demo.jobs import PLANS, ROUND, START_SECOND, Job
from stepwatch.demo.node import Node
from stepwatch.monitor import Monitor
from support.core import START, Simulation, check
from support.programs import eventually, stepwatch

# By run: the kind and the cause of each alert.
STORY = {
    ("simulated/segformer-cityscapes.log", "data_bound", None),
    ("simulated/segformer-cityscapes.log", "slowdown", "data"),
    ("simulated/swin-base.log", "slowdown", "gpu_throttled"),
    ("simulated/llama-pretrain.log", "gpu_out_of_memory", None),
    ("simulated/gpt2-medium.log", "cuda_fault", "driver"),
    (None, "gpu_throttled", None),
    (None, "gpu_hardware_fault", "driver"),
}


def story_of(label_sets):
    return {(labels.get("run"), labels["kind"], labels.get("cause")) for labels in label_sets}


class Demo(Simulation):
    def __init__(self, folder):
        self.monitor, self.now, self._node = Monitor(demo_settings({}, {}, folder), is_simulated=True), START, Node()
        history = dict.fromkeys((plan.log for plan in PLANS), "")
        for output in self._node.history(START):
            output.feed_to(self.monitor)
            history = {name: text + output.logs.get(name, "") for name, text in history.items()}
        for name, text in history.items():
            self.write(text, name, live=False)

    def go_on(self, seconds):
        for _ in range(seconds):
            output = self._node.tick(self.wait(1).now)
            output.feed_to(self.monitor)
            for name, text in output.logs.items():
                self.write(text, name)
        return self

    @property
    def story(self):
        return story_of(alert.labels for alert in self.alerts.firing)


def test_the_whole_story_is_published_within_half_a_minute(tmp_path):
    demo = Demo(tmp_path).go_on(25)
    assert demo.story == STORY
    assert len({run["format"] for run in demo.runs.values()} - {"generic"}) == len(PLANS)
    assert demo.runs["simulated/llama-pretrain.log"]["findings"][-1]["details"]["rank"] == 1


def test_each_round_ends_with_everything_healthy_and_the_next_tells_the_same_story(tmp_path):
    demo = Demo(tmp_path).go_on(60)
    for attempt in 2, 3:
        assert demo.go_on(ROUND - START_SECOND - 60).story == set()
        assert {run["state"] for run in demo.runs.values()} == {"running"}
        assert demo.runs["simulated/gpt2-medium.log"]["attempt"] == attempt
        assert demo.go_on(START_SECOND + 60).story == STORY
    assert not demo.runs["simulated/llama-finetune.log"]["findings"]
    assert not demo.runs["simulated/resnet-imagenet.log"]["findings"]


@pytest.mark.parametrize("plan", [PLANS[0], PLANS[2]], ids=lambda plan: plan.name)
def test_a_job_that_reaches_its_end_finishes_and_is_run_again(plan):
    job = Job(plan._replace(total=200))
    printed = [job.tick(second, START + second) for second in range(ROUND)]
    assert check("".join(printed[:START_SECOND])).run["state"] == "finished"
    assert check("".join(printed)).run["attempt"] == 2


def test_the_logs_stay_small_and_a_long_sleep_is_not_caught_up_with(tmp_path, monkeypatch):
    monkeypatch.setattr(player, "ROTATE_AT", 5000)
    playing = player.Player(Monitor(demo_settings({}, {}, tmp_path)), tmp_path, START)
    files = list(tmp_path.rglob("*.log*"))
    assert len(files) == 2 * len(PLANS)
    assert max(file.stat().st_size for file in files) < 6000
    before = {file: file.read_bytes() for file in files}
    asyncio.run(playing.advance(START + 8 * 3600))
    assert all(len(file.read_bytes()) - len(before[file]) < 500 for file in files if file.suffix == ".log")


def test_a_real_daemons_settings_give_it_no_logs_gpus_state_or_routes(tmp_path):
    (tmp_path / "real.yml").write_text(
        "{paths: /logs, notify: 'json://127.0.0.1:1/file', notify_file: urls, web: {listen_address: '127.0.0.1:1'}}"
    )
    environment = {
        "STEPWATCH_CONFIG": str(tmp_path / "real.yml"),
        "STEPWATCH_ALERTMANAGER_URL": "http://127.0.0.1:1",
        "STEPWATCH_KERNEL_LOG": "kern.log",
        "STEPWATCH_GPU_ENABLED": "true",
        "STEPWATCH_STATE_DIR": "state",
    }
    settings = demo_settings({}, environment, tmp_path)
    assert (settings.notify, settings.notify_file, settings.alertmanager.url) == ([], None, [])
    assert (settings.paths, settings.state_dir.parent) == ([str(tmp_path)], tmp_path)
    assert (settings.gpu.enabled, str(settings.kernel_log)) == (False, os.devnull)
    assert settings.web.listen_address == "127.0.0.1:1"
    typed = ["json://127.0.0.1:1/typed"]
    assert demo_settings({"notify": typed}, environment, tmp_path).notify == typed


def test_the_command_tells_the_story_says_that_it_is_simulated_and_leaves_nothing_behind(serve, tmp_path):
    demo = serve(command="demo")
    eventually(lambda: story_of(sample.labels for sample in demo.samples("stepwatch_finding")) == STORY, "the story")
    assert "<b>Simulated.</b>" in demo.get("/")
    assert demo.report()["simulated"] is True
    assert demo.metric("stepwatch_simulated") == 1
    for metric, label in ("stepwatch_run_info", "run"), ("stepwatch_gpu_info", "model"), ("stepwatch_gpu_info", "uuid"):
        assert {"simulated" in sample.labels[label].lower() for sample in demo.samples(metric)} == {True}
    assert demo.stop() == 0
    assert list((tmp_path / "state").iterdir()) == []


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    result = stepwatch("demo", "--state-dir", tmp_path / "file" / "state", "--web.listen-address", "127.0.0.1:0")
    assert result.returncode == 2
    assert result.stderr.startswith(f"stepwatch: cannot write in {tmp_path}/file/state: Not a directory")
