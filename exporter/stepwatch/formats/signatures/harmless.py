"""Lists the messages that look fatal but are not, and those with which a job says that it has recovered."""

from stepwatch.formats.signatures.row import HARMLESS, RECOVERED, rows

ROWS = rows(
    HARMLESS,
    "",
    "this is not a failure",  # TensorFlow's allocator
    "nccl info",
    "plan failed with a cudnnexception",  # PyTorch tries the next plan
    "driver shutting down",  # memory freed after the CUDA runtime was unloaded, at exit
    ("cudaerrorcudartunloading", r"(?<!== )cudaErrorCudartUnloading"),  # MXNet's checks name it beside the real error
    (": ignore cuda error ", r"Ignore CUDA Error"),  # MXNet, in a forked loader worker
    "cuda_error_deinitialized",
    "out of resource: shared memory",  # Triton's autotuner, about a kernel's on-chip memory
    "'messagefactory' object has no attribute 'getprototype'",  # protobuf, as TensorFlow is imported
    "inotify watch limit reached",
)

# tracebacks.py uses this for any such word directly below a traceback that a handler may have printed.
(GOES_ON,) = rows(RECOVERED, "", "", general=True)

RECOVERIES = rows(
    RECOVERED,
    "",
    "autobatch: using batch-size",  # Ultralytics
    "failed, trying batch size",  # Lightning
    "finished batch size finder",
    "decreasing batch size to",  # Accelerate
    ("reducing batch size", r"(?i)(?<!try )(?<!consider )(?<!by )(?<!recommend )reducing"),
    "reducing to batch=",
    ("retrying with", r"(?i)retrying with .{0,30}batch"),
    "this can be normal only if you use mscoco",  # the Darknet that goes on without a sample it cannot read
    "attempting to recover from oom",  # fairseq
    "attempting to copy inputs of",  # Detectron2, which then computes on the CPU
    "skipping batch",
    "skipping this batch",
    "skip this batch",
    general=True,
)
