import pytest

from stepwatch.detect.failure_advice import ADVICE
from stepwatch.findings.kinds import KINDS
from stepwatch.formats.signatures import HARMLESS, PREFACE, RECOVERED, SIGNATURES, STOPPED
from support.core import check
from support.logs import steps, traceback

BEFORE = steps(1, 20, total=100)

RAISED = {
    "gpu_out_of_memory": [
        "RuntimeError: CUDA driver error: out of memory",
        "MemoryError: Error allocating 4096 bytes of device memory (out of memory).",
        "MemoryError: std::bad_alloc: cudaErrorMemoryAllocation: out of memory",
        "XlaRuntimeError: INTERNAL: Failed to allocate 4096 bytes for new constant",
        "MXNetError: pooled_storage_manager.h:62: Memory allocation failed.",
        "MXNetError: Check failed: e == cudaSuccess || e == cudaErrorCudartUnloading CUDA: out of memory",
        "torch.cuda.OutOfMemoryError: HIP out of memory. Tried to allocate 20.00 MiB",
        "RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "RuntimeError: cuFFT error: CUFFT_ALLOC_FAILED",
        "RuntimeError: Triton Error [CUDA]: out of memory",
        "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 4096 bytes.",
        "mxnet.base.MXNetError: [09:00:00] pooled_storage_manager.h:161: cudaMalloc retry failed: out of memory",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,024,000 bytes (allocated so far: 0 bytes).",
        "MemoryError: \n\nOut of memory error on GPU 0. Cannot allocate 1.5GB memory on GPU 0",
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.hpp:275, unhandled cuda error\n"
        "ncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 2 'out of memory'",
    ],
    "host_out_of_memory": [
        "CalledProcessError: Command '['deepspeed']' returned non-zero exit status 137.",
        "MemoryError",
        "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 91.0 GiB for an array with shape (9, 9)",
        "OSError: [Errno 12] Cannot allocate memory",
        "RuntimeError: DataLoader worker (pid 81) is killed by signal: Bus error.",
        "RuntimeError: unable to write to file </torch_81_4242_0>: No space left on device (28)",
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
        "ResourceExhaustedError: OOM when allocating tensor of 9 on /device:CPU:0 by allocator cpu",
        "subprocess.CalledProcessError: Command '['python', '" + "x" * 9000 + "']' died with <Signals.SIGKILL: 9>.",
        "RuntimeError: NCCL error in: NCCLUtils.hpp:275, unhandled system error\nLast error:\n"
        "Error while creating shared memory segment /dev/shm/nccl-aBcDeF, error: No space left on device",
    ],
    "disk_full": [
        "OSError: [Errno 122] Disk quota exceeded",
        "tensorflow.python.framework.errors_impl.ResourceExhaustedError: ckpt/part-0; No space left on device",
        "OSError: Can't write data (file write failed\n, errno = 28, error message = 'No space left on device')",
    ],
    "cuda_fault": [
        "torch.AcceleratorError: CUDA error: an illegal memory access was encountered",
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
        "RuntimeError: CUDA error: CUBLAS_STATUS_INTERNAL_ERROR when calling `cublasSgemm(handle)`",
        "RuntimeError: CUDA error: invalid device ordinal",
        "OSError: (External) Cuda error(3), initialization error.",
        "tensorflow.python.framework.errors_impl.UnknownError: Graph execution error:\n\nDetected at node 'conv'\n"
        + '    File "/srv/model.py", line 9, in call\n      x = self.conv(x)\n' * 60
        + "Node: 'conv'\nDNN library is not found.",
    ],
    "driver_mismatch": [
        "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized",
        "pynvml.NVMLError_LibRmVersionMismatch: RM has detected an NVML/RM version mismatch.",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
        "RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.",
    ],
    "gpu_hardware_fault": ["RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"],
    "collective_failure": [
        "RuntimeError: Rank 1 has 62 params, while rank 0 has inconsistent 0 params.",
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation",
        "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 1/2 clients joined.",
        "horovod.common.exceptions.HorovodInternalError: Horovod has been shut down.",
        "RuntimeError: Detected mismatch between collectives on ranks.",
    ],
    "loss_nonfinite": [
        "ValueError: The loss of step 21 has become NaN",
        "RuntimeError: NaN encountered in the loss",
        "Exception: gradient norm = inf",
        "FloatingPointError: gradients are inconsistent between workers\nrank   0 = nan",
        "Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.",
        "AssertionError: Rank 3: found NaN in local grad norm in backward pass",
        "ValueError: loss is NaN at step 21",
    ],
    "crash": [
        "FileNotFoundError: /home/nan/loss.txt",
        "ValueError: cannot convert float NaN to integer",
        "KeyError: 'label'",
        "AssertionError",
        "ImportError: libGL.so.1: cannot open shared object file: No such file or directory",
        "cv2.error: OpenCV(4.9.0) resize.cpp:4152: error: (-215:Assertion failed) !ssize.empty()",
        "triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072",
        "mylib.data.BadShard: 0017",
    ],
}
PRINTED = {
    "collective_failure": ["a:1:2 [0] NCCL WARN NET/IB : Got completion from peer b<4242> with error 12, opcode 0"],
    "gpu_out_of_memory": [
        "CUDA out of memory. Try reducing the batch size.",
        "F0102 03:04:05.678901  4242 syncedmem.cpp:71] Check failed: error == cudaSuccess (2 vs. 0)  out of memory",
    ],
    "host_out_of_memory": [
        " 21%|██        | 21/100 [00:08<00:31,  2.50it/s]   Killed",
        "[1]    4242 killed     python train.py",
        "[1]+  已杀死               python train.py",
        "Process finished with exit code 137 (interrupted by signal 9: SIGKILL)",
        "Process 1 exit with status code 137.",
        "slurmstepd: error: Exceeded job memory limit at some point.\nsrun: error: a: task 0: Exited with exit code 1",
        "Killed",
        " 21%|██        | 21/100 [00:08<00:31,  2.50it/s]Killed",
        "/var/spool/slurmd/job7/slurm_script: line 12:  4242 Killed                  python train.py",
        "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0. Some of the step tasks have been OOM Killed.",
        "[ERROR] [launch.py:321:sigkill_handler] ['python', 'train.py'] exits with return code = -9",
        "mpirun noticed that process rank 2 with PID 0 on node a exited on signal 9 (Killed).",
        "=>> PBS: job killed: mem 9000000kb exceeded limit 8000000kb",
        "terminate called after throwing an instance of 'std::bad_alloc'",
    ],
    "cuda_fault": [
        "F0102 03:04:05.678901  4242 math.cu:79] Check failed: error == cudaSuccess (30 vs. 0)  unknown error",
        "darknet: ./src/cuda.c:36: check_error: Assertion `0' failed.",
    ],
    "loss_nonfinite": [
        "WARNING: non-finite loss, ending training",
        "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 0.0",
        "Loss is nan, stopping training",
        "INFO - NaN loss at step 21, exiting",
        "Batch 20: Invalid loss, terminating training",
    ],
    "preempted": [
        "Received SIGTERM, saving and exiting",
        "=>> PBS: job killed: ncpus 20.5 exceeded limit 8 (sum)",
        "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***",
        "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-01T00:00:00 ***",
        "=>> PBS: job killed: walltime 3620 exceeded limit 3600",
        "submitit WARNING (2026-01-01 00:00:00,000) - Caught signal SIGUSR2 on a: this job is preempted.",
        "[rank: 0] Received SIGTERM: 15",
        "FatalError: `Termination signal` is detected by the operating system.",
        "Terminated",
    ],
    "crash": [
        "段错误 (核心已转储)",
        "*** SIGABRT (@0x3e8) received by PID 4242 (TID 0x7f00) from PID 4242; stack trace: ***",
        "Segmentation fault (core dumped)",
        "F0102 03:04:05.678901  4242 db_lmdb.hpp:15] Check failed: mdb_status == 0 (2 vs. 0) No such file or directory",
        "srun: error: a: task 0: Exited with exit code 1",
        "Couldn't open file: backup/yolo_last.weights",
    ],
}
HARMLESS_LINES = [
    "Installed CUDA version 12.2 does not match the version torch was compiled with 12.1, accepting this combination",
    "slurmstepd: error: Exceeded step memory limit at some point.",
    "Cgroup mem limit exceeded: ",
    "engine.cc:99: Ignore CUDA Error [09:00:00] Check failed: e == cudaSuccess CUDA: initialization error",
    "Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to 0.0625",
    "job.sh: line 9:  4242 Killed                  tensorboard --logdir runs",
    "CUDA out of memory.\nRetrying with batch size 4",
    "STB Reason: can't fopen\nCan't open label file. (This can be normal only if you use MSCOCO)",
    "+ grep -q 'CUDA out of memory' last.log",
    "CUDA_ERROR_CHECK=1",
    "left hip error: 12.1 mm",
    "MeanAbsoluteError: 0.031",
    "Val Error: nan, best loss so far",
    "the loader stalled for longer than usual",
    "metrics system not yet initialized",
    "2026-01-01 00:00:00.1: E cuda_driver.cc:266] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device "
    "is detected",
    "2026-01-01 00:00:00.1: E cuda_driver.cc:806] failed to allocate 11.4G from device: CUDA_ERROR_OUT_OF_MEMORY",
    "2026-01-01 00:00:00.1: W bfc_allocator.cc:290] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB",
    "conv.py:456: UserWarning: Plan failed with a cudnnException: CUDNN_STATUS_NOT_SUPPORTED",
    "__init__.py:118: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old",
    "[W101 00:00:00.1 TCPStore.cpp:141] [c10d] recvValue failed: Connection reset by peer",
    "a:42:42 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]",
    "wandb: ERROR Error while calling W&B API: [Errno 28] No space left on device",
    "CUDA out of memory at step 20, skipping it",
    "Loss is NaN, skipping the update",
    "Prompt: my job says CUDA error: device-side assert triggered, what now?",
    '{"text": "RuntimeError: CUDA out of memory. Tried to allocate 2 GiB"}',
    "│ Why is it Killed │ slurmstepd: error: Detected 1 oom-kill event(s) │",
    "If you see CUDA out of memory, lower --batch-size",
    "  exit_signal_handler ............................. False",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING: 1, NCCL error handling is on",
    "Episode terminated",
    "[worker 3] Terminated",
    "terminate on NaN loss: True",
    "enemies killed: 12",
    "validation error: 0.031",
    "AttributeError: 'MessageFactory' object has no attribute 'GetPrototype'",
    "TensorBoard caught SIGTERM; exiting...",
]


def cases(table):
    return [pytest.param(kind, text, id=text[:70]) for kind, texts in table.items() for text in texts]


@pytest.mark.parametrize(("kind", "exception"), cases(RAISED))
def test_an_exception_gets_the_kind_of_its_message(kind, exception):
    simulation = check(BEFORE + traceback(exception))
    assert (simulation.kinds, simulation.run["root_cause"], simulation.run["state"]) == ([kind], kind, "failed")


@pytest.mark.parametrize(("kind", "line"), cases(PRINTED))
def test_a_death_needs_no_traceback(kind, line):
    assert check(f"{BEFORE}{line}\n").kinds == [kind]


@pytest.mark.parametrize("line", HARMLESS_LINES, ids=lambda line: line[:70])
def test_a_warning_or_talk_of_an_error_is_no_failure_even_as_the_last_line(line):
    assert check(f"{BEFORE}{line}\n").kinds == []


def test_a_warning_of_no_driver_explains_a_script_that_finds_no_gpu():
    warning = "__init__.py:52: UserWarning: CUDA initialization: Error 802: system not yet initialized\n"
    assert check(warning + traceback("AssertionError: CUDA unavailable, invalid device 0")).kinds == ["driver_mismatch"]


def test_every_row_can_be_found_and_told():
    for row in SIGNATURES:
        assert row.phrase == row.phrase.lower()
        if row.kind not in (HARMLESS, PREFACE, RECOVERED, STOPPED):
            assert row.kind in KINDS, row.phrase
            assert row.summary, row.phrase
            assert row.advice or row.kind in (*ADVICE, "gpu_out_of_memory"), row.phrase


def test_no_row_is_hidden_by_an_earlier_one_that_means_something_else():
    for index, row in enumerate(SIGNATURES):
        hiding = [e for e in SIGNATURES[:index] if not e.pattern and e.phrase in row.phrase and e.kind != row.kind]
        assert not hiding, row.phrase
