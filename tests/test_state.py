import random
import resource
import signal
import sqlite3
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from stepwatch.errors import UserError
from stepwatch.state import Store
from stepwatch.state_file import FILE, VERSION
from stepwatch.state_folders import default_folder
from support.logs import OUT_OF_MEMORY, steps
from support.programs import PATIENCE, eventually, patched, stepwatch
from support.receivers import Endpoint

WRITER = """
import itertools, pathlib, sys
from stepwatch.state import Store
store = Store(pathlib.Path(sys.argv[1]))
for number in itertools.count(store.get("counter", [0])[0] + 1):
    store.put(counter=[number] * 3000)
    store.wait_until_saved(60)
    print(number, flush=True)
"""


@contextmanager
def opened(folder):
    store = Store(folder)
    yield store
    store.close(PATIENCE)


def test_values_outlive_the_daemon(tmp_path):
    with opened(tmp_path / "new") as store:
        store.put(cursor={"boot": "é\udcff", "sequence": 7})
    with opened(tmp_path / "new") as store:
        assert (store.get("cursor"), store.get("other", [])) == ({"boot": "é\udcff", "sequence": 7}, [])
    assert (tmp_path / "new" / FILE).stat().st_mode & 0o077 == 0


def test_kill_9_loses_nothing_that_was_saved(tmp_path, start):
    rng = random.Random(0)
    for _ in range(4):
        writer, wanted = start([sys.executable, "-c", WRITER, tmp_path / "state"]), rng.randrange(1, 300)
        eventually(lambda: writer.said.count("\n") >= wanted)  # noqa: B023
        writer.kill()
        with opened(tmp_path / "state") as store:
            (number,) = set(store.get("counter"))
            assert number >= int(writer.said.split()[-1])
    assert not list(tmp_path.glob("state/*.corrupt"))


def test_a_second_daemon_on_the_same_folder_is_refused(serve, tmp_path):
    daemon = serve()
    second = stepwatch("serve", daemon.logs, "--state-dir", tmp_path / "state", "--web.listen-address", "127.0.0.1:0")
    assert (second.returncode, second.stderr.count("\n")) == (2, 1)
    assert "in use by another stepwatch" in second.stderr


def test_a_newer_state_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.execute(f"PRAGMA user_version = {VERSION + 1}")
    before = (tmp_path / FILE).read_bytes()
    with pytest.raises(UserError, match="newer stepwatch"):
        Store(tmp_path)
    assert (tmp_path / FILE).read_bytes() == before


@pytest.mark.parametrize(
    "spoil",
    [lambda data: b"not a database" * 100, lambda data: data[:5000], lambda data: data.replace(b"[1, 2]", b"[1, 2,")],
    ids=["overwritten", "cut off", "bad value"],
)
def test_a_corrupt_file_is_set_aside(tmp_path, caplog, spoil):
    with opened(tmp_path) as store:
        store.put(alerts=[1, 2])
    (tmp_path / FILE).write_bytes(spoilt := spoil((tmp_path / FILE).read_bytes()))
    with opened(tmp_path) as store:
        assert (store.get("alerts"), store.is_saving) == (None, True)
    assert "is corrupt" in caplog.text
    assert (tmp_path / f"{FILE}.corrupt").read_bytes() == spoilt


def test_a_folder_that_cannot_be_written_is_said_and_done_without(tmp_path, caplog):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file" / "state")
    store.put(alerts=[1])
    assert (store.get("alerts"), store.is_saving) == ([1], False)
    assert caplog.text.count("cannot save state") == 1


def test_a_full_disk_is_a_metric_and_what_waited_is_saved_when_there_is_room(serve):
    daemon = serve("--alerts.failure-settle", "0")
    process = psutil.Process(daemon.process.pid)
    limits = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    log = daemon.write(steps(1, 5) + OUT_OF_MEMORY)
    eventually(lambda: daemon.metric("stepwatch_state_up") == 0 and daemon.samples("stepwatch_finding"))
    process.rlimit(resource.RLIMIT_FSIZE, limits)
    eventually(lambda: daemon.metric("stepwatch_state_up") == 1)
    daemon.process.send_signal(signal.SIGKILL)
    daemon.process.wait()
    log.unlink()
    assert serve().samples("stepwatch_finding", kind="gpu_out_of_memory")


def test_each_daemon_has_a_folder_of_its_own_by_default(monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", "/state")
    assert default_folder(10777) != default_folder(10778)
    assert default_folder(10777).is_relative_to("/state/stepwatch")
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/stepwatch")
    assert str(default_folder(10777)) == "/var/lib/stepwatch"


HANGING_DISK = """
import time
from stepwatch import state, state_file
state.HUNG_SECONDS = 0.1
state_file.StateFile.write = lambda *_: time.sleep(3600)
"""


def test_a_disk_that_hangs_holds_up_neither_the_scrape_nor_an_alert_nor_the_exit(serve, tmp_path):
    with Endpoint() as endpoint:
        flags = "--alerts.failure-settle", "0", "--alertmanager.url", f"http://{endpoint.address}"
        daemon = serve(*flags, env=patched(tmp_path, HANGING_DISK))
        daemon.write(steps(1, 5) + OUT_OF_MEMORY)
        eventually(lambda: daemon.metric("stepwatch_state_up") == 0 and endpoint.requests)
        assert daemon.stop() == 0
