import json

import pytest

from stepwatch.errors import ErrorCounters
from stepwatch.text.framing import MAX_LINE, Framer
from stepwatch.text.timestamps import Timestamps
from support.core import START, Simulation, parse

LINE = "step 20 loss 0.412"
FRAME = " 20%|██        | 20/100 [00:10<00:40,  2.00it/s]"


def essence(records):
    return [(record["step"], record.get("loss")) for record in records]


@pytest.mark.parametrize(
    ("prefix", "rank"),
    [
        (" 3: ", 3),
        ("[default3]:", 3),
        ("[rank3]: ", 3),
        ("1: [default0]:[rank8]: ", 8),
        ("[1,3]<stdout>:", 3),
        ("[3]<stderr>:", 3),
        ("\x1b[36m(RayTrainWorker pid=4120, ip=10.0.0.7)\x1b[0m ", None),
        ("(worker1, rank=3, pid=4120, ip=10.0.0.7) ", 3),
        ("node07: ", None),
        ("[pod/train-0/main] ", None),
        ("trainer-1  | ", None),
    ],
)
def test_a_launchers_prefix_is_removed_and_its_rank_kept(prefix, rank):
    (record,) = parse(f"{prefix}20/100 - 10s - 500ms/step - loss: 0.412\n")
    assert (record["format"], record["step"], record.get("rank")) == ("keras", 20, rank)


def test_later_frames_of_a_bar_keep_the_prefix_of_its_first():
    records = parse(f"3: \r{FRAME}\r{FRAME.replace('20/', '21/')}\n")
    assert [(record["step"], record["rank"]) for record in records] == [(20, 3), (21, 3)]


@pytest.mark.parametrize(
    "wrapped",
    [
        "2026-01-01T00:00:07.000000000Z stdout P step 20 lo\n"
        "2026-01-01T00:00:07.000000000Z stderr F a warning\n"
        "2026-01-01T00:00:07.000000000Z stdout F ss 0.412\n",
        "".join(
            json.dumps({"log": piece, "stream": "stdout", "time": "2026-01-01T00:00:07.000000000Z"}) + "\n"
            for piece in ("step 20 lo", "ss 0.412\n")
        ),
        f"2026-01-01T00:00:07+0000 node1 python[4120]: {LINE}\n",
        f"-- Boot 4120 --\nJan 01 00:00:07 node1 python[4120]: {LINE}\n",
        json.dumps({"__REALTIME_TIMESTAMP": "1767225607000000", "MESSAGE": list(f"\x1b[1m{LINE}".encode())}) + "\n",
        f"__CURSOR=s=1\n__REALTIME_TIMESTAMP=1767225607000000\nMESSAGE={LINE}\n\n",
    ],
    ids=["cri", "docker", "journal-iso", "journal-short", "journal-json", "journal-export"],
)
def test_an_envelope_is_opened_and_its_time_kept(wrapped):
    (record,) = parse(wrapped)
    assert (record["step"], record["loss"], record["timestamp"]) == (20, 0.412, START + 7)


@pytest.mark.parametrize(
    "data",
    [
        f"{LINE}\r\n".encode(),
        f"{LINE}\n".encode("utf-8-sig"),
        f"{LINE}\r\n".encode("utf-16"),
        b"\xfe\xff" + f"{LINE}\r\n".encode("utf-16-be"),
        b"caf\xe9 \xff\xfe " + LINE.encode(),
        b"\0" * 5000 + f"{LINE}  \t\n".encode(),
        b"\x1b[1;32mstep 20\x1b[0m loss \x1b[31m0.412\x1b[0m\x1b[K\n",
        f"\x1b]2;step 19 loss=9.9\a{LINE}\n".encode(),
        LINE.replace(" ", "\xa0").encode(),
        f"waiting\b\b\b\b\b\b\b{LINE}\n".encode(),
    ],
    ids=["crlf", "bom", "utf-16", "utf-16-be", "invalid", "nul", "colour", "title", "no-break-spaces", "backspaces"],
)
def test_a_line_reads_the_same_however_it_was_saved(data):
    assert essence(parse(data)) == [(20, 0.412)]


def test_lines_are_counted_by_line_feeds_alone():
    assert [record["line"] for record in parse(f"a\rb\r\n\n\rc\r{LINE}\n")] == [3]


def test_the_newest_frame_is_read_at_once_and_a_printed_line_only_when_it_ends():
    assert Simulation().write(f"\rTraining: {FRAME}").run["step"] == 20
    simulation = Simulation().write(f"{LINE}\nstep 21 loss 0.4")
    assert simulation.run["step"] == 20
    assert simulation.write("01\n").view.loss == 0.401


def test_text_glued_to_a_frame_is_a_line_of_its_own():
    simulation = Simulation().write(f"\r{FRAME}Training complete\n")
    assert (simulation.run["step"], simulation.run["state"]) == (20, "finished")


def test_an_overlong_line_is_dropped_whole_and_counted():
    error_counters = ErrorCounters()
    framer = Framer(Timestamps(), error_counters)
    reads = [b"first\n", *[b"x" * MAX_LINE] * 3, b"end\nlast\n"]
    assert [line for data in reads for batch in framer.feed(data) for line in batch.lines] == [
        (1, "first"),
        (3, "last"),
    ]
    assert error_counters.dropped["long_line"] == 1
