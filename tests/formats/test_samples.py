import pytest

from support.core import check, parse
from support.samples import SAMPLES

REPORTS = [sample for sample in SAMPLES if sample.records]


def each(samples):
    return pytest.mark.parametrize("sample", samples, ids=[sample.title for sample in samples])


def figures(record):
    phases = {f"phases.{name}": seconds for name, seconds in record.get("phases", {}).items()}
    return {
        key: value for key, value in record.items() if key not in ("line", "format", "timestamp", "phases")
    } | phases


@each(REPORTS)
def test_a_report_yields_these_figures_and_no_others(sample):
    records = parse(sample.text)
    assert (len(records), records[-1]["format"]) == (sample.records, sample.format)
    assert figures(records[-1]) == pytest.approx(sample.figures, rel=1e-4, nan_ok=True)


@each([sample for sample in SAMPLES if not sample.records])
def test_other_text_yields_no_record(sample):
    assert parse(sample.text) == []


@each(REPORTS)
def test_a_healthy_excerpt_is_one_attempt_and_no_failure(sample):
    run = check(sample.text).run
    assert (run["attempt"], run["records"]) == (1, sample.records)
    assert run["state"] not in ("failed", "stopped")


def test_a_kind_of_line_reads_the_same_once_it_has_a_template():
    lines = [
        "step     9 | loss 10.5000 | lr 1e-05 | tok/s 999 | 1500.0ms/step",
        "step    10 | loss  9.5000 | lr 2e-05 | tok/s 999 | 999.0ms/step",
        "step    11 | loss -0.5 | lr 0.0001 | tok/s 1,024 | 41.5ms/step",
        "step    12 | loss nan | lr 1 | tok/s 1,024,000 | 41ms/step",
        "step 1,013 | loss 1.5E+00 | lr 1.0e-3 | tok/s 12.5 | 41.5ms/step",
        "step  1014 | loss 2 | lr .001 | tok/s 12.5 | 41.5ms/step",
    ]
    together = parse("".join(f"{line}\n" * 3 for line in lines))
    assert len(together) == len(lines)
    for line, record in zip(lines, together, strict=True):
        assert figures(record) == pytest.approx(figures(parse(line)[0]), nan_ok=True)
    assert [record["step"] for record in together] == [9, 10, 11, 12, 1013, 1014]


@pytest.mark.parametrize("line", ["step 178/10000 loss 0.0056", "178/10000 loss 0.0056", "it 178 of 10000 loss 0.0056"])
def test_a_limit_before_the_loss_is_not_the_loss(line):
    (record,) = parse(line)
    assert figures(record) == {"step": 178, "total_steps": 10000, "loss": 0.0056}


@pytest.mark.parametrize(
    ("printed", "timestamp"), [(1767261600.5, 1767261600.5), (1767261600500, 1767261600.5), (41.2, None)]
)
def test_a_numeric_timestamp_is_unix_time_or_left_out(printed, timestamp):
    (record,) = parse(f'{{"iter": 20, "loss": 0.5, "timestamp": {printed}}}')
    assert record.get("timestamp") == timestamp


def test_a_thousand_reports_glued_into_one_line_are_all_read():
    frames = "".join(f"{n}/2000 [00:01<00:09, 9.00it/s]" for n in range(1, 1501))
    lines = "".join(f"step {n} loss 0.5 time 41.2ms" for n in range(1, 1501))
    assert len(parse(frames)) == len(parse(lines)) == 1500


def test_a_loss_that_can_be_read_in_two_ways_is_named_once(caplog):
    assert [record["loss"] for record in parse("step 1 loss 12,345\nstep 2 loss 11,345\n")] == [12345, 11345]
    (message,) = caplog.messages
    assert "train.log: 12,345 is read as 12345, though it may mean 12.345" in message


def test_a_read_that_ends_within_a_line_ending_does_not_end_a_box():
    (record,) = parse("| step | 20 |\r", "\n", "| loss | 0.5 |\r", "\n", "--------\r\n")
    assert figures(record) == {"step": 20, "loss": 0.5}
