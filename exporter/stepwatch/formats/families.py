"""Lists the trainers whose lines the generic reader can read, and the keys that have a special meaning in each.

The first row whose pattern is found in a line names the format. For JSON and CSV, the pattern is searched for in the
keys, written as `"key" "key"`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from stepwatch.formats.vocabulary import IGNORED, Meaning

_STEP_TIME = Meaning("step_seconds", 3, "s")
_MEBIBYTES = Meaning("memory_bytes", 3, "mib")
_EPOCH_ETA = Meaning("epoch_eta_seconds", 1, "s")
_STEP = Meaning("step", 4)


@dataclass(frozen=True, eq=False)
class Family:
    """Says how to recognise one trainer's lines, and how they differ from generic ones."""

    name: str
    pattern: str
    # These override the vocabulary. The key "" stands for a duration that has no key, and `key(` or `key/` for the
    # value that follows the key's own value after that punctuation.
    keys: Mapping[str, Meaning] = field(default_factory=dict)
    first_epoch: int = 1
    counts_samples: bool = False  # the a/b after the epoch counts samples, not steps
    needs_loss: bool = True  # False where the pattern alone proves that the line reports training
    excludes_data: bool = False  # its step time leaves out the wait for data
    beside_bar: bool = False  # its figures belong to the progress bar, if there is one
    is_summary: bool = False  # it has the keys of a report, and is followed only where the log has nothing better


GENERIC = Family("generic", "")
JSON_LINES = Family("jsonl", "")
CSV = Family("csv", "")

_OPENMMLAB = {"time": _STEP_TIME, "memory": _MEBIBYTES, "base_lr": Meaning("learning_rate", 0)}
_FAIRSEQ = {"update": IGNORED, "wall": IGNORED, "nll_loss": IGNORED}

FAMILIES = (
    Family("maskrcnn-benchmark", r"eta: .{5,30} iter: \d+ .* time: \S+ \(", {"time": _STEP_TIME}),
    # `time` is the mean of the whole run, which hides any change.
    Family(
        "detectron2",
        r"iter: [\d/]+ +total_loss: .* (?:data_time|lr): |\.utils\.events\b.*iter: ",
        {"time": IGNORED, "last_time": _STEP_TIME, "epoch_iter": Meaning("epoch"), "epoch_iter/": _STEP},
    ),
    Family("detectron2", r'"eta_seconds".*"iteration"', {"time": _STEP_TIME}),
    Family("detectron", r'^json_stats: .*"mb_qsize"', {"time": _STEP_TIME, "mem": _MEBIBYTES}),
    Family("metriclogger", r"Training +\[ *\d+/\d+\]\s+eta: .*\stime: \S+\s+data: ", {"time": _STEP_TIME}),
    Family(
        "metriclogger",
        r"\[ *\d+/\d+\]\s+eta: .*\stime: \S+\s+data: ",
        {"time": _STEP_TIME, "eta": _EPOCH_ETA},
        first_epoch=0,
        needs_loss=False,
    ),
    Family("mmengine", r"(?:Epoch|Iter)\(train\)", _OPENMMLAB, needs_loss=False),
    Family("mmcv", r'(?:Epoch|Iter) \[[\d\[\]/]+\s+lr|^"mode" "epoch" "iter"', _OPENMMLAB),
    Family("mmengine", r'"lr" "data_time" .*"time" .*"step"', {**_OPENMMLAB, "step": _STEP}),
    Family("swin", r"Train: \[\d+/\d+\]\[\d+/\d+\]\s+eta ", {"time": _STEP_TIME, "eta": _EPOCH_ETA}, first_epoch=0),
    Family("timm", r"Train: \d+ \[ *\d+/\d+ \(", {"time": _STEP_TIME, "train": Meaning("epoch")}, first_epoch=0),
    Family("openclip", r"Train Epoch: \d+ \[.* Batch \(t\)", first_epoch=0, counts_samples=True),
    Family(
        "pytorch-example", r"Epoch: *\d+ \[ *\d+/\d+ \( *[\d.]+%\)\]|^loss: +\S+ +\[ *\d+/ *\d+\]", counts_samples=True
    ),
    Family(
        "hrnet-segmentation",
        r"Epoch: \[\d+/\d+\] Iter:\[\d+/\d+\], Time: ",
        {"time": Meaning("mean_seconds", 1, "s")},
        first_epoch=0,
    ),
    Family("averagemeter", r"\[ *\d+/\d+\].{0,40}\bTime:? +[\d.]+s? *\( *[\d.]+s?\)", {"time": _STEP_TIME}),
    Family(
        "huggingface", r"""\{['"]loss['"]: .*['"]epoch['"]: |^"loss" .*"learning_rate" .*"epoch"$""", beside_bar=True
    ),
    Family("megatron", r"iteration[ =]+\d+/ *\d+ \|.*[ _]per[ _]iteration", {"iteration": _STEP}, needs_loss=False),
    Family("mlperf", r":::MLL(?:OG)? ", {"throughput": Meaning("samples_per_second")}),
    Family("nemo", r"reduced_train_loss|train_step_timing", first_epoch=0),
    Family("deepspeed", r"step=\d+, skipped=\d+, lr=", {"step": _STEP}, needs_loss=False),
    # The timer's line repeats the one above, but after a resume it counts from 0.
    Family("deepspeed", r"micro_step=\d+/global_step=", {"epoch": IGNORED}, needs_loss=False, is_summary=True),
    Family("torchtitan", r"step: +\d+ +loss: .* memory: .* [tw]ps: "),
    Family("fairseq", r'\| epoch \d+ \| loss .*\| ups |"train_ups"', _FAIRSEQ, is_summary=True),
    Family("fairseq", r"\bups\b.*\bnum_updates\b", _FAIRSEQ),
    Family("modded-nanogpt", r"step:\d+/\d+ .*train_time:\d+ms", needs_loss=False),
    Family(
        "nanogpt",
        r"^iter \d+: loss .* time [\d.]+ms|^step +\d+(?:/\d+)? \|.* loss.* (?:dt: )?[\d.]+ ?ms",
        {"time": _STEP_TIME, "dt": _STEP_TIME, "": Meaning("step_seconds")},
    ),
    Family("nanogpt", r"^\d+ train \d+\.\d+$", {"train": Meaning("loss")}),
    Family("llm.c", r"^s:\d+ trl:", {"s": _STEP}),
    Family("maxtext", r"completed step: \d+, seconds: ", {"seconds": _STEP_TIME}),
    Family("paddle", r"Epoch: \[\d+\] \[.* batch_cost", first_epoch=0),
    Family("paddle", r"\]\[Iter: \d+/\d+\].* batch_cost", {"iter": Meaning("batch")}),
    Family("paddle", r"batch_cost", {"iter": _STEP}),
    Family("paddle", r" step:\d+ .* elapse: .* reader: ", {"elapse": _STEP_TIME}),
    Family("tensorflow", r"loss = \S+,.* step = \d+|step = \d+.*, loss = ", {"": Meaning("span_seconds")}),
    Family("tensorflow", r"global step \d+: loss = |Step \d+ per-step time ", needs_loss=False),
    Family(
        "espnet",
        r"\d+epoch:train:\d+-\d+batch",
        {"iter_time": Meaning("data_seconds", 3, "s"), "train_time": _STEP_TIME},
    ),
    Family(
        "wenet", r"TRAIN Batch \d+/\d+ loss ", {"batch": Meaning("epoch"), "batch/": Meaning("batch")}, first_epoch=0
    ),
    Family("basicsr", r"iter: .* time \(data\): ", {"time_data": _STEP_TIME, "data(": Meaning("data_seconds", 3, "s")}),
    Family("marian", r"Ep\. \d+ : Up\. \d+ ", {"up": _STEP, "time": Meaning("span_seconds", 1, "s")}),
    Family("opennmt", r"Step +\d+/ *\d+; acc: .* tok/s; +\d+ sec", {"": Meaning("clock_seconds")}),
    Family(
        "openpcdet",
        r"Train: +\d+/\d+ \(.* Acc_iter ",
        {"train": Meaning("epoch"), "acc_iter": _STEP, "forward_time": IGNORED},  # it includes the backward pass
    ),
    Family("lerobot", r"smpl:.* updt_s:", {"step": _STEP, "updt": _STEP_TIME}, excludes_data=True),
    Family("darknet", r"^\d+: loss=.* avg loss=.* rate=", {"rate": Meaning("learning_rate"), "train": _STEP_TIME}),
    Family("yolact", r"\| T: \S+ \|\| ETA: .* timer: ", {"t": Meaning("loss"), "timer": _STEP_TIME}, first_epoch=0),
    Family("darts", r"\btrain \d{3,} \d\.\d{6}e[-+]\d\d \d", {"train": Meaning("batch"), "train ": Meaning("loss")}),
    # RSL-RL counts the steps of its simulated robots here.
    Family("generic", r"Computation: \d+ steps/s \(collection", {"computation": Meaning("samples_per_second")}),
    Family("composer", r"^\[batch=\d+/\d+\]:|^\s+Train time/batch: ", {"batch": _STEP, "time_per_batch": IGNORED}),
    Family(
        "dllogger",
        r'^DLLL .*"step": \[\d+, \d+\]',
        {"step": Meaning("epoch"), "step,": Meaning("batch")},
        first_epoch=0,
    ),
    Family("dllogger", r"^DLLL? ", first_epoch=0),
)

_SEARCHES = [(re.compile(family.pattern).search, family) for family in FAMILIES]
# Characters at the start and the end of a line that are searched, since the patterns' `.*` is slow on a long line.
_HEAD, _TAIL = 400, 300


def family_of(text: str, otherwise: Family = GENERIC) -> Family:
    """Returns the first family whose pattern is found in the text."""
    if len(text) > _HEAD + _TAIL:
        text = f"{text[:_HEAD]} {text[-_TAIL:]}"
    return next((family for search, family in _SEARCHES if search(text)), otherwise)
