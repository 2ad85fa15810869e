"""Lists the lines that report no progress but show what a run is doing, such as starting, pausing or finishing."""

import re
from dataclasses import dataclass
from enum import Enum, auto


class Mark(Enum):
    """Names what such a line shows."""

    FRAMEWORK = auto()  # only a training framework or a GPU library prints this
    START = auto()  # a framework prints this only once, as the process starts
    SERVING = auto()  # an inference server, which loads the same libraries
    PAUSE = auto()  # an evaluation or a checkpoint
    RESUME = auto()  # a pause in which a checkpoint is loaded
    SILENCED = auto()  # the trainer will write no progress to a file
    PLANNED_STEPS = auto()
    PLANNED_EPOCHS = auto()
    FINISHED = auto()


@dataclass(frozen=True)
class Marker:
    """Says how to recognise a line that sets a mark."""

    mark: Mark
    phrase: str  # in lower case
    pattern: re.Pattern[str] | None = None  # must be found too; its group holds the planned steps or epochs


def _phrases(mark: Mark, *phrases: str) -> list[Marker]:
    return [Marker(mark, phrase) for phrase in phrases]


def _with_pattern(mark: Mark, phrase: str, pattern: str) -> Marker:
    return Marker(mark, phrase, re.compile(pattern))


# Where several fit one line, the first wins.
MARKERS = (
    *_phrases(
        Mark.FINISHED,
        *("total training time", "optimization done.", "training completed. do not", "`trainer.fit` stopped"),
        *("after training is done", "done training in", "epochs completed in", "_final.weights", "loss for final step"),
        *(
            "the training was finished at",
            '"key": "run_stop"',
            "restoring model weights from the end of the best epoch",
        ),
    ),
    _with_pattern(Mark.FINISHED, "train_runtime", r"train_samples_per_second.*train_loss"),
    _with_pattern(Mark.FINISHED, "training time", r"(?:^|INFO:? )Training time \d+:\d\d:\d\d"),
    _with_pattern(Mark.FINISHED, "best metric", r"\*\*\* Best metric: "),
    *(
        # The pattern excludes `Epoch 3 training complete` and `Training finished for fold 2`, which end only a part.
        _with_pattern(
            Mark.FINISHED,
            phrase,
            rf"(?i)^(?!.*\b(?:epoch|fold|trial|round|stage) ?\d)(?:\W*|.*[\]:|>-] *){phrase}d?\b(?! for| on| epoch)",
        )
        for phrase in (
            "training complete",
            "training finished",
            "training done",
            "finished training",
            "training is complete",
        )
    ),
    _with_pattern(
        Mark.FINISHED, "early stop", r"(?i)early stop(?:ping|ped)(?:[ .!]*$| (?:triggered|at|after|on|due)\b)"
    ),
    _with_pattern(Mark.FINISHED, "stopping training early", r"as no improvement"),
    _with_pattern(Mark.PLANNED_STEPS, "total optimization steps", r"steps = ([\d,]+)"),
    _with_pattern(Mark.PLANNED_STEPS, "max_iter", r"^\s*(?:max_iter|MAX_ITER): (\d+)$"),
    _with_pattern(Mark.PLANNED_STEPS, "total steps", r"Trainer is initialized with.* total steps (\d+)"),
    _with_pattern(
        Mark.PLANNED_EPOCHS, "max_epochs", r"(?:train_cfg|runner) = dict\(.*max_epochs=(\d+)|^ {4}.*\bmax_epochs=(\d+)"
    ),
    _with_pattern(Mark.PLANNED_EPOCHS, "workflow: [", r"max: (\d+) epochs"),
    _with_pattern(Mark.PLANNED_EPOCHS, "scheduled epochs", r"epochs: (\d+)"),
    _with_pattern(Mark.PLANNED_EPOCHS, "start training for", r"for (\d+) epochs"),
    _with_pattern(Mark.PLANNED_EPOCHS, "namespace(", r"[( ]epochs=(\d+)"),
    # The banner of vLLM's engine is left out, because trainers start that engine too.
    *_phrases(
        Mark.SERVING,
        *("uvicorn running on", "started server process [", "starting gunicorn", "running on local url"),
        *("vllm api server", "server_args=serverargs(", "the server is fired up", "text_generation_launcher"),
        *("triton inference server", "started grpcinferenceservice", "torchserve version", "tensorflow_serving/"),
    ),
    # Lightning draws its summary with Rich exactly when it draws its bar with it.
    _with_pattern(Mark.SILENCED, "┃ name", r"┃ Name +┃ Type +┃ Params"),
    _with_pattern(Mark.START, "gpu available: ", r"GPU available: (?:True|False)"),
    *_phrases(
        Mark.START,
        *("***** running training *****", "setting omp_num_threads environment variable", "initializing megatron"),
        *("| distributed init (rank", "starting training from iteration", "initializing solver from parameters"),
        *("system environment:", "start running, host:"),
    ),
    _with_pattern(Mark.START, "start training", r"(?:^|INFO:? )Start training$"),
    *_phrases(
        Mark.FRAMEWORK,
        *(
            "nccl info",
            "nccl version",
            "deepspeed info",
            "- mmengine -",
            "[nemo i",
            ":::mllog",
            "detectron2]",
            "cudnn_half=",
        ),
        *("initializing distributed: global_rank", "solver scaffolding done", "created device /job:localhost"),
    ),
    _with_pattern(Mark.RESUME, "resum", r"(?i)(?<!to )resum"),
    *_phrases(
        Mark.RESUME,
        *("restoring", "restored", "load checkpoint", "loading checkpoint", "loaded checkpoint"),
        *("loading state", "loading weights", "loading model from"),
    ),
    *_phrases(
        Mark.PAUSE,
        *("checkpoint", "saving ", "saved ", "snapshotting", "evaluat", "validat", "testing net"),
        *("average precision", "calculation map", "resizing", "eval_start", "eval iter"),
    ),
)
