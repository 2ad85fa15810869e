import pytest

from support.core import Simulation, check
from support.logs import OUT_OF_MEMORY, steps

NCCL = "node1:41:41 [0] NCCL INFO Bootstrap : Using eth0:10.0.0.4<0>\n"
UVICORN = "INFO:     Uvicorn running on http://127.0.0.1:8000 (Press CTRL+C to quit)\n"
SERVERS = (
    NCCL + UVICORN,
    "INFO 01-01 10:00:00 [api_server.py:812] vLLM API server version 0.9.1\n" + NCCL + OUT_OF_MEMORY,
    "[2026-01-01 10:00:00] server_args=ServerArgs(model_path='m', tp_size=2)\n"
    + NCCL
    + "Capturing batches (bs=8 avail_mem=9.41 GB):  50%|#####     | 4/8 [00:02<00:02,  2.00it/s]\n",
    NCCL + "I0101 10:00:00.120000 1 grpc_server.cc:2400] Started GRPCInferenceService at 127.0.0.1:8001\n",
    "Torchserve version: 0.12.0\n" + NCCL,
)


@pytest.mark.parametrize("text", SERVERS)
def test_an_inference_server_is_no_run(text):
    assert Simulation().write(text).wait(3600).runs == {}
    assert check(text).analyzer.run.main_log.is_serving


def test_a_trainer_that_starts_a_server_is_a_run_once_it_reports_steps():
    simulation = Simulation().write(NCCL + UVICORN).wait(60).play(steps(1, 5), 1)
    assert simulation.run["state"] == "running"
    assert not simulation.analyzer.run.main_log.is_serving
