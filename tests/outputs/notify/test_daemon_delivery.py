"""Delivery by the real daemon, through signals and restarts."""

import signal

from support.logs import OUT_OF_MEMORY, steps
from support.programs import eventually

DEATH = steps(1, 10) + OUT_OF_MEMORY
AT_ONCE = "--alerts.failure-settle", "0"
SECRET = "s3cr3t"


def both_routes(hook, alertmanager):
    return (
        *("--notify", f"json://ada:{SECRET}@{hook.address}/{SECRET}"),
        *("--alertmanager.url", f"http://ada:{SECRET}@{alertmanager.address}"),
    )


def test_an_outage_a_kill_and_the_logs_deletion_lose_nothing_and_show_no_secret(serve, endpoint, other_endpoint):
    flags = *both_routes(endpoint, other_endpoint), *AT_ONCE, "--log.level", "debug"
    endpoint.status = other_endpoint.status = 503
    daemon = serve(*flags)
    log = daemon.write(DEATH)
    eventually(lambda: [sample.value for sample in daemon.samples("stepwatch_notify_up")] == [0, 0], "two failures")
    shown = [daemon.get(path) for path in ("/", "/metrics", "/api/v1/runs")]
    daemon.kill()
    log.unlink()
    endpoint.status = other_endpoint.status = 200
    daemon = serve(*flags)
    eventually(lambda: endpoint.accepted and other_endpoint.accepted, "delivery")
    assert daemon.stop() == 0
    assert serve(*flags).stop() == 0
    assert endpoint.headings == ["Out of GPU memory: train.log"]
    assert len({request.body[0]["startsAt"] for request in other_endpoint.requests}) == 1
    assert "cannot notify by json: HTTP 503 Service Unavailable" in daemon.said
    stored = [path.read_text(errors="replace") for path in (daemon.logs.parent / "state").iterdir()]
    assert not any(SECRET in text for text in (daemon.said, *shown, *stored))


def test_what_happens_in_the_last_second_is_delivered_before_the_exit(serve, endpoint, other_endpoint):
    daemon = serve(*both_routes(endpoint, other_endpoint), "--notify-finished", "--alerts.failure-settle", "1h")
    daemon.write(steps(1, 10))
    daemon.write(steps(1, 10, total=11), "good.log")
    eventually(lambda: daemon.run() and daemon.run("good.log"), "the runs")
    daemon.write(OUT_OF_MEMORY)
    daemon.write(steps(11, 11, total=11), "good.log")
    assert daemon.stop() == 0
    assert endpoint.headings == ["Out of GPU memory: train.log", "Finished: good.log"]
    assert [alert["labels"]["run"] for (alert,) in other_endpoint.accepted] == ["train.log"]


def test_a_route_that_hangs_delays_neither_another_route_nor_the_exit(serve, endpoint, other_endpoint):
    endpoint.answering.clear()
    flags = "--notify", f"json://{endpoint.address}/?rto=3600", "--notify", f"json://{other_endpoint.address}/"
    daemon = serve(*flags, *AT_ONCE)
    daemon.write(DEATH)
    eventually(lambda: endpoint.requests and other_endpoint.accepted, "both attempts")
    assert daemon.stop() == 0
    assert "kept for the next start: 1 for json\n" in daemon.said
    assert "json#2" not in daemon.said


def test_a_hangup_reads_the_file_again_and_a_bad_one_keeps_the_routes(serve, endpoint, other_endpoint, tmp_path):
    urls = tmp_path / "urls"
    urls.write_text(f"json://{endpoint.address}/\n")
    daemon = serve("--notify-file", urls, *AT_ONCE)
    for url, answer in (f"json://{other_endpoint.address}/", "reloaded"), (f"slack://{SECRET}", "keeping the old"):
        urls.write_text(url)
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda answer=answer: answer in daemon.said, "the reload")
    daemon.write(DEATH)
    eventually(lambda: other_endpoint.accepted, "delivery")
    assert not endpoint.requests
    assert SECRET not in daemon.said
