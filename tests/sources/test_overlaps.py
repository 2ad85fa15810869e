"""A log that several PATHs lead to is one run."""

from pathlib import Path

import pytest

from support.folder import Watch, write
from support.logs import steps

LOG = steps(1, 5)


@pytest.fixture(autouse=True)
def links(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("alias").symlink_to("runs")
    Path("latest").symlink_to("runs/a")
    Path("latest.log").symlink_to("runs/a/train.log")


@pytest.mark.parametrize("other", ["alias", "alias/*/*.log", "latest", "latest.log", "runs/a/../a/train.log"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_folder_without_links_names_the_run(other, order):
    write(Path("runs/a/train.log"), LOG)
    watch = Watch(*["runs", other][::order]).poll().poll()
    assert (watch.records, watch.follower.bytes_read) == ({"runs/a/train.log": 5}, len(LOG))


@pytest.mark.parametrize("other", ["alias", "latest", "latest.log", "{}/runs"])
@pytest.mark.parametrize("order", [1, -1])
def test_paths_that_appear_late_list_a_run_once(tmp_path, other, order):
    watch = Watch(*["runs", other.format(tmp_path)][::order]).poll()
    write(Path("runs/a/train.log"), LOG)
    assert list(watch.poll().poll().records.values()) == [5]


@pytest.mark.parametrize("name", ["train.trace", "wandb/train.log", "curve.txt"])
def test_a_file_that_the_folder_may_pass_over_is_left_to_the_path_that_names_it(name):
    write(Path("runs/a", name), LOG)
    assert Watch("runs", f"latest/{name}").poll().records == {f"latest/{name}": 5}


def test_a_link_that_moves_on_repeats_no_run():
    write(Path("runs/a/train.log"), LOG)
    watch = Watch("latest", "runs").poll()
    write(Path("runs/b/train.log"), steps(1, 7))
    Path("latest").unlink()
    Path("latest").symlink_to("runs/b")
    assert watch.poll().poll().records == {"runs/a/train.log": 5, "runs/b/train.log": 7}


def test_a_path_takes_over_when_the_one_that_followed_its_logs_is_gone():
    write(Path("runs/a/train.log"), LOG)
    watch = Watch("latest", "alias").poll()
    assert watch.records == {"latest/train.log": 5}
    Path("latest").unlink()
    assert watch.poll().poll().poll(200).records == {"alias/a/train.log": 5}
