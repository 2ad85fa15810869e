"""Which files are followed, and what they cost."""

import os

import pytest
from xopen import xopen

from stepwatch.instant import Instant
from stepwatch.settings import Settings
from stepwatch.sources import follower, scan_budget
from stepwatch.sources.files import find_logs
from support.folder import Watch, write
from support.logs import steps

LOG = steps(1, 5)
COMPRESSIONS = ["gz", "GZ", "xz", "bz2", "zst"]


@pytest.mark.parametrize(
    "name",
    ["a.log", "a.out", "a.err", "a.txt", "nohup.out", "x/y/z/train.log", "log/workerlog.0", "job.o4711", "stdout"],
)
def test_a_folder_is_searched_for_the_files_that_people_have(tmp_path, name):
    write(tmp_path / name, LOG)
    assert Watch(tmp_path).poll().records == {name: 5}


@pytest.mark.parametrize("name", ["train.py", "model.pt", ".git/x.log", "env/site-packages/x.log", "wandb/output.log"])
def test_other_files_are_not_opened(tmp_path, name):
    write(tmp_path / name, LOG)
    assert Watch(tmp_path).poll().follower.logs == {}


def test_a_file_that_shows_no_training_is_no_run(tmp_path):
    write(tmp_path / "notes.txt", "buy 3 more disks\n")
    write(tmp_path / "web.log", 'Traceback (most recent call last):\n  File "app.py", line 1, in view\nKeyError: 1\n')
    assert Watch(tmp_path).poll().runs == {}


def test_include_and_exclude_are_settings(tmp_path):
    for name in "a.trace", "b.log", "old/c.trace":
        write(tmp_path / name, LOG)
    assert list(Watch(tmp_path, include="*.trace", exclude="old").poll().runs) == ["a.trace"]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["exp"], ["a/train.log", "b/deep/train.log"]),
        (["exp/*/train.log"], ["a/train.log"]),
        (["exp/**/*.log"], ["a/train.log", "b/deep/train.log"]),
        (["exp/a/train.log"], ["train.log"]),
        (["exp/a", "exp/b"], ["exp/a/train.log", "exp/b/deep/train.log"]),
        (["exp", "exp/a"], ["exp/a/train.log", "exp/b/deep/train.log"]),
    ],
)
def test_a_run_is_named_by_its_path_below_what_is_watched(tmp_path, monkeypatch, paths, names):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "exp/a/train.log", LOG)
    write(tmp_path / "exp/b/deep/train.log", LOG)
    assert Watch(*paths).poll().records == dict.fromkeys(names, 5)


@pytest.mark.parametrize("path", ["late", "late/*/*.log", "late/a/train.log"])
def test_a_path_may_appear_late(tmp_path, path):
    watch = Watch(tmp_path / path).poll()
    assert watch.follower.is_ready
    write(tmp_path / "late/a/train.log", LOG)
    assert list(watch.poll().records.values()) == [5]


@pytest.mark.parametrize("path", ["run[1]", "run[1]/train.log", "run[1]/a[0].log"])
def test_a_path_with_brackets_may_appear_late_and_names_its_run_as_after_a_restart(tmp_path, path):
    watch = Watch(tmp_path / path).poll()
    write(tmp_path / (path if path.endswith(".log") else f"{path}/train.log"), LOG)
    assert list(watch.poll().records.values()) == [5]
    assert watch.records == Watch(tmp_path / path).poll().records


def test_a_glob_may_lie_in_a_folder_with_brackets(tmp_path):
    write(tmp_path / "run[1]/train.log", LOG)
    assert Watch(tmp_path / "run[1]/*.log").poll().records == {"run[1]/train.log": 5}


def compress(path, text):
    with xopen(path, "w", threads=0, format=path.suffix[1:].lower()) as file:
        file.write(text)
    return path


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_rotations_found_at_start_are_read_oldest_first(tmp_path, suffix):
    compress(tmp_path / f"train.log.2.{suffix}", steps(1, 10))
    write(tmp_path / "train.log.1", steps(11, 20))
    write(tmp_path / "train.log", steps(21, 30))
    run = Watch(tmp_path).poll().runs["train.log"]
    assert (run.records, run.step, run.attempt) == (30, 30, 1)


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_check_finds_compressed_logs_in_a_folder(tmp_path, suffix):
    paths = [str(compress(tmp_path / f"train.log{number}.{suffix}", LOG)) for number in (".2", ".1", "")]
    compress(tmp_path / f"data.tar.{suffix}", LOG)
    found = find_logs([str(tmp_path)], Settings(), scan_budget.ScanBudget())
    assert [(log.file.name, log.paths) for _, log in found] == [("train.log", paths)]


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_a_damaged_rotation_does_not_hide_the_log(tmp_path, suffix):
    rotation = compress(tmp_path / f"train.log.1.{suffix}", steps(1, 10))
    os.truncate(rotation, 30)
    write(tmp_path / "train.log", steps(11, 20))
    assert Watch(tmp_path).poll().records == {"train.log": 10}


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_a_log_that_is_only_left_packed_is_read_once(tmp_path, suffix):
    compress(tmp_path / f"train.log.{suffix}", LOG)
    watch = Watch(tmp_path)
    for _ in range(12):
        watch.poll()
    assert (watch.records, watch.follower.bytes_read) == ({"train.log": 5}, len(LOG))


def test_a_deleted_log_is_kept_for_a_while_and_then_forgotten(tmp_path):
    log = write(tmp_path / "train.log", LOG)
    watch = Watch(tmp_path).poll()
    log.unlink()
    assert list(watch.poll().runs) == ["train.log"]
    assert (watch.poll(200).poll().runs, watch.follower.logs) == ({}, {})


def test_a_pipe_with_a_logs_name_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "train.log")
    assert Watch(tmp_path, tmp_path / "train.log").poll().runs == {}


def test_a_data_set_costs_a_few_tries_and_hides_no_log(tmp_path):
    for number in range(3 * scan_budget.FILES):
        write(tmp_path / f"data/labels/{number}.txt", "0 0.5 0.5 0.1 0.1\n")
    write(tmp_path / "data/labels/train.log", LOG)
    write(tmp_path / "results/curve.txt", LOG)
    watch = Watch(tmp_path).poll().poll()
    assert set(watch.runs) == {"data/labels/train.log", "results/curve.txt"}
    assert len(watch.follower.logs) < 1.5 * scan_budget.FILES


def test_only_the_end_of_a_long_file_that_shows_no_training_is_read(tmp_path):
    log = write(tmp_path / "corpus.txt", "all work and no play\n" * 350_000)
    watch = Watch(tmp_path).poll()
    assert watch.follower.bytes_read < log.stat().st_size / 2
    write(log, LOG)
    assert watch.poll().records == {"corpus.txt": 5}


def test_a_long_log_shows_its_current_state_before_its_history_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(follower, "LONG_LOG", 2**19)
    monkeypatch.setattr(follower, "PREVIEW", 2**14)
    write(tmp_path / "train.log", steps(1, 30_000))
    watch = Watch(tmp_path)
    while not watch.follower.is_ready:
        watch.step()
    run = watch.runs["train.log"]
    assert (run.step, run.history_complete, run.records < 1000) == (30_000, False, True)
    run = watch.poll().runs["train.log"]
    assert (run.step, run.history_complete, run.records) == (30_000, True, 30_000)


def test_a_hole_of_gigabytes_is_skipped(tmp_path):
    with (tmp_path / "train.log").open("w") as log:
        log.seek(2**32)
        log.write(LOG)
    watch = Watch(tmp_path).poll()
    assert watch.records == {"train.log": 5}
    assert watch.follower.bytes_read < 2**23


def test_zeros_at_the_end_are_read_again_when_the_real_bytes_arrive(tmp_path):
    log = write(tmp_path / "train.log", LOG + "\0" * len(steps(6, 7)))
    watch = Watch(tmp_path).poll()
    log.write_text(steps(1, 7))
    os.utime(log, (watch.now, watch.now))
    assert watch.poll().records == {"train.log": 7}


def test_one_namespaces_flood_of_files_does_not_crowd_out_another(tmp_path):
    def pod(namespace, number):
        return tmp_path / f"{namespace}_job-{number}_{number:032x}/main/0.log"

    for number in range(20):
        write(pod("flood", number), LOG)
    watch = Watch(tmp_path, limits={"files": 10}).poll()
    write(pod("quiet", 1), LOG)
    assert "quiet/job-1/main" in watch.poll().runs
    assert len(watch.follower.logs) == 10
    assert watch.monitor.error_counters.dropped["files"]


def test_new_paths_leave_the_old_ones_in_their_place(tmp_path):
    write(tmp_path / "a/train.log", LOG)
    write(tmp_path / "b/train.log", LOG)
    watch = Watch(tmp_path / "a").poll()
    paths = [str(tmp_path / "a"), str(tmp_path / "b")]
    watch.monitor.configure(watch.monitor.settings.model_copy(update={"paths": paths}))
    watch.follower.configure(Instant(watch.now))
    assert watch.poll().records == {"train.log": 5, f"{tmp_path}/b/train.log": 5}


def test_a_new_exclude_lets_go_of_what_it_names(tmp_path):
    write(tmp_path / "old/train.log", LOG)
    watch = Watch(tmp_path).poll()
    watch.monitor.configure(watch.monitor.settings.model_copy(update={"exclude": ["old"]}))
    watch.follower.configure(Instant(watch.now))
    assert watch.poll(200).runs == {}


@pytest.mark.parametrize(
    ("name", "heading", "row"),
    [("train.log", "", "Epoch {}/50, Loss: 0.{}\n"), ("training_log.csv", "epoch,loss,val_loss\n", "{},0.{},0.9\n")],
)
def test_a_run_that_reports_once_an_hour_is_found(tmp_path, name, heading, row):
    log, watch = write(tmp_path / name, heading), Watch(tmp_path)
    for epoch in 1, 2, 3:
        watch.poll().poll(3600)
        os.utime(write(log, row.format(epoch, 90 - epoch)), (watch.now, watch.now))
    assert watch.poll().records == {name: 3}


def test_a_run_that_is_resumed_after_it_expired_has_its_history(tmp_path):
    log = write(tmp_path / "slurm-7.out", steps(1, 50))
    write(tmp_path / "slurm-7.err", "")
    watch = Watch(tmp_path).poll().poll(4 * 3600)
    assert watch.poll(4 * 3600).runs == {}
    os.utime(write(log, steps(41, 45)), (watch.now, watch.now))
    run = watch.poll().runs["slurm-7.out"]
    assert (run.records, run.attempt, len(run.files)) == (55, 2, 2)
