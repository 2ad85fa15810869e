"""Logs are found and followed whatever the wall clock and the file system's clock say."""

import os
import shutil

import pytest

from stepwatch.sources import known_logs
from support.folder import Watch, write
from support.logs import OUT_OF_MEMORY, steps

HOUR, YEAR = 3600, 365 * 86_400
# The file system keeps the real time, so to the daemon it is also a server whose clock differs by as much.
wrong_clocks = pytest.mark.parametrize("offset", [-YEAR, -3 * HOUR, 3 * HOUR, YEAR])


@pytest.fixture(autouse=True)
def no_old_log_is_read(monkeypatch):
    monkeypatch.setattr(known_logs, "FEW_LOGS", 0)


@wrong_clocks
def test_a_followed_log_is_polled_as_often_after_the_clock_is_set(tmp_path, offset):
    log = write(tmp_path / "train.log", steps(1, 5))
    watch = Watch(tmp_path).poll(0)
    watch.wall_offset = offset
    for step in 6, 7:
        write(log, steps(step, step))
        assert watch.poll(0.4).records == {"train.log": step}


@wrong_clocks
@pytest.mark.parametrize("name", ["train.log", "new/deep/train.log"])
def test_a_job_that_fails_before_its_log_is_found_alerts(tmp_path, offset, name):
    watch = Watch(tmp_path)
    watch.wall_offset = offset
    watch.poll(0)
    write(tmp_path / name, steps(1, 5) + OUT_OF_MEMORY)
    assert watch.poll(2).poll(20).firing == [(name, "gpu_out_of_memory")]


@wrong_clocks
def test_a_log_that_grows_is_live_however_old_it_looked_at_start(tmp_path, offset):
    log, watch = write(tmp_path / "train.log", steps(1, 5)), Watch(tmp_path)
    watch.wall_offset = offset
    watch.poll(0).poll(12)
    write(log, steps(6, 9) + OUT_OF_MEMORY)
    assert watch.poll(12).poll(12).poll(20).firing == [("train.log", "gpu_out_of_memory")]


@wrong_clocks
def test_an_old_log_that_is_copied_in_stays_old(tmp_path, offset):
    log = write(tmp_path / "train.log", steps(1, 5) + OUT_OF_MEMORY)
    os.utime(log, (log.stat().st_mtime - 2 * YEAR,) * 2)
    (tmp_path / "logs").mkdir()
    watch = Watch(tmp_path / "logs")
    watch.wall_offset = offset
    watch.poll(0)
    shutil.copy2(log, tmp_path / "logs")
    assert watch.poll(2).poll(20).firing == []


@pytest.mark.parametrize("rotate", [os.rename, shutil.copyfile])
def test_rotations_are_finished_after_the_clock_was_set_back(tmp_path, rotate):
    log = write(tmp_path / "train.log", steps(1, 100))
    os.utime(log, (log.stat().st_mtime + HOUR,) * 2)
    watch = Watch(tmp_path).poll()
    for first in 101, 301:
        write(log, steps(first, first + 99))
        if first > 101:
            os.rename(f"{log}.1", f"{log}.2")
        rotate(log, f"{log}.1")
        log.write_text(steps(first + 100, first + 199))
        assert watch.poll().poll().records == {"train.log": first + 199}
