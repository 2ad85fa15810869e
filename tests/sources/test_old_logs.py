"""In a tree with many old logs, live runs come first, and an old log is read only when it matters."""

import os
import time

import pytest

from stepwatch.instant import Instant
from stepwatch.sources import known_logs, scan_budget
from support.folder import Watch, write
from support.logs import OUT_OF_MEMORY, steps

DAY, FEW, MANY = 86_400, 5, 30
LOG = steps(1, 5)


def aged(path, seconds, text=LOG):
    os.utime(write(path, text), (time.time() - seconds,) * 2)
    return path


@pytest.fixture(autouse=True)
def few(monkeypatch):
    monkeypatch.setattr(known_logs, "FEW_LOGS", FEW)


@pytest.fixture
def tree(tmp_path):
    for number in range(MANY):
        aged(tmp_path / f"user{number % 3}/{number}.log", (10 + number) * DAY)
    return tmp_path


def names(watch):
    return {os.path.basename(name) for name in watch.runs}


def test_only_the_newest_old_logs_are_read(tree):
    aged(tree / "user2/live.log", 0)
    aged(tree / "user1/hung.log", DAY / 2)
    watch = Watch(tree).poll().poll()
    assert names(watch) == {"live.log", "hung.log", "0.log", "1.log", "2.log"}
    assert (watch.follower.bytes_read, watch.follower.is_ready) == (FEW * len(LOG), True)


def test_old_logs_that_are_named_one_by_one_are_treated_alike(tree):
    watch = Watch(*tree.glob("*/*.log")).poll()
    assert names(watch) == {f"{number}.log" for number in range(FEW)}
    write(tree / "user0/27.log", steps(6, 9))
    assert watch.poll().records[f"{tree}/user0/27.log"] == 9


def test_the_daemon_is_not_ready_before_the_logs_that_matter_are_read(tree):
    watch = Watch(tree)
    while not watch.follower.is_ready:
        watch.step()
    assert len(watch.runs) == FEW


def test_touching_old_logs_does_not_make_them_live(tree):
    watch = Watch(tree).poll()
    for path in tree.rglob("*"):
        path.touch()
    assert watch.poll().poll().follower.bytes_read == FEW * len(LOG)


@pytest.mark.parametrize(("added", "alerts"), [(steps(4, 9), 0), (steps(4, 9) + OUT_OF_MEMORY, 1)])
def test_an_old_log_is_read_whole_when_it_grows_and_only_what_is_new_alerts(tree, added, alerts):
    log = aged(tree / "user0/resumed.log", 90 * DAY, LOG + OUT_OF_MEMORY)
    watch = Watch(tree).poll().poll().poll()
    write(log, added)
    run = watch.poll().poll(20).runs["user0/resumed.log"]
    assert (run.records, run.attempt, len(watch.firing)) == (11, 2, alerts)


def test_an_old_log_that_is_written_anew_alerts(tree):
    log = aged(tree / "user0/rerun.log", 90 * DAY, steps(1, 50))
    watch = Watch(tree).poll()
    log.write_text(LOG + OUT_OF_MEMORY)
    assert watch.poll().poll(20).firing == [("user0/rerun.log", "gpu_out_of_memory")]


@pytest.mark.parametrize(
    ("old", "live", "records"),
    [
        ("slurm-7.err", "slurm-7.out", 4),
        ("train.log.1", "train.log", 9),
        ("rank1/train.log", "rank0/train.log", 4),
        ("a/attempt_0/0/stdout.log", "a/attempt_1/0/stdout.log", 9),
    ],
)
@pytest.mark.parametrize("is_at_start", [False, True])
def test_a_live_runs_old_files_are_read(tree, old, live, records, is_at_start):
    text = "a warning\n" if records == 4 else LOG
    aged(tree / "job" / old, 90 * DAY, text)
    watch = Watch(tree)
    if not is_at_start:
        watch.poll()
    write(tree / "job" / live, steps(6, 9))
    (run,) = (run for name, run in watch.poll().runs.items() if name.startswith("job/"))
    assert watch.follower.bytes_read == (len(watch.runs) - 1) * len(LOG) + len(text + steps(6, 9))
    assert run.step == 9


def test_an_old_log_of_a_saved_run_is_read_at_start(tree, monkeypatch):
    watch = Watch(tree)
    monkeypatch.setattr(watch.monitor, "was_saved", lambda file: file.name == "user0/27.log")
    assert "27.log" in names(watch.poll())


def test_an_old_log_that_is_deleted_is_forgotten(tree):
    watch = Watch(tree).poll()
    (tree / "user0/27.log").unlink()
    watch.poll()
    assert sum(len(folder.unread) for folder in watch.follower.folders.values()) == MANY - FEW - 1


def test_old_logs_are_still_noticed_after_the_settings_are_applied_again(tree):
    watch = Watch(tree).poll()
    watch.follower.configure(Instant(watch.now))
    watch.poll().poll().poll()
    write(tree / "user0/27.log", steps(6, 9))
    assert watch.poll().records["user0/27.log"] == 9


def test_logs_that_grow_old_are_let_go_and_read_again_when_they_change(tmp_path):
    logs = [write(tmp_path / f"{number}.log", LOG + OUT_OF_MEMORY) for number in range(MANY)]
    watch = Watch(tmp_path).poll().poll(2 * DAY).poll().poll().poll().poll()
    assert (len(watch.follower.logs), watch.runs) == (FEW, {})
    for log in logs:
        write(log, steps(4, 9))
    assert set(watch.poll().poll().records.values()) == {11}
    assert (len(watch.runs), watch.firing) == (MANY, [])


@pytest.mark.parametrize("age", [3600, 30 * DAY])
def test_a_live_run_takes_the_place_of_the_stalest_at_the_limit(tmp_path, age):
    for number in range(MANY):
        aged(tmp_path / f"{number}.log", age + number)
    watch = Watch(tmp_path, limits={"files": 3}).poll()
    write(tmp_path / "live.log", LOG)
    assert sorted(map(os.path.basename, watch.poll().poll().follower.logs)) == ["0.log", "1.log", "live.log"]


def test_old_folders_do_not_use_up_the_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(scan_budget, "FOLDERS", 3)
    monkeypatch.setattr(scan_budget, "FOLDERS_PER_RUN", 0)
    for number in range(MANY):
        aged(tmp_path / f"exp/{number}/train.log", 0 if number % 10 == 0 else 90 * DAY)
    watch = Watch(tmp_path)
    while not watch.follower.is_ready:
        watch.step()
    assert {f"exp/{number}/train.log" for number in (0, 10, 20)} < set(watch.runs)
    assert not watch.monitor.error_counters.dropped


def test_old_doubtful_files_do_not_use_up_the_allowance(tmp_path):
    for number in range(2 * scan_budget.FILES):
        aged(tmp_path / f"exp/{number}.txt", 90 * DAY, "0 0.5 0.5\n")
    watch = Watch(tmp_path).poll()
    write(tmp_path / "exp/curve.txt", LOG)
    assert watch.poll().records == {"exp/curve.txt": 5}
    assert watch.monitor.error_counters.dropped["files"] == 1
