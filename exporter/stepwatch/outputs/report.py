"""The report of `check --json` and `/api/v1/runs`. What is not known is left out."""

import json
from math import isfinite
from statistics import fmean
from typing import Any

from stepwatch.analyzer import RunAnalyzer
from stepwatch.findings import Finding
from stepwatch.monitor import Monitor
from stepwatch.outputs.verdict import verdict

_FINDING_KEYS = "id kind severity source path line started_at ended_at active summary advice".split()
_FIGURES = ("learning_rate", "gradient_norm", "memory_bytes", "samples_per_second", "tokens_per_second", "mfu_ratio")


def report(monitor: Monitor, quotes: bool = True) -> dict[str, Any]:
    return {
        "runs": [run_report(analyzer, monitor, quotes) for analyzer in monitor.analyzers()],
        "findings": [finding_report(finding, quotes) for finding in monitor.machine.findings],
        "simulated": monitor.is_simulated or None,
    }


def run_report(analyzer: RunAnalyzer, monitor: Monitor, quotes: bool) -> dict[str, Any]:
    run = analyzer.run
    utilizations = [gpu.utilization for gpu in run.gpus if gpu.utilization is not None]
    return {
        "name": run.name,
        "path": run.files[0],
        "files": run.files,
        "format": run.format,
        "state": run.state,
        "attempt": run.attempt,
        "records": run.records,
        "history_complete": run.history_complete,
        "labels": monitor.labels_of(analyzer) or None,
        "verdict": verdict(analyzer),
        "epoch": run.last.epoch if run.last else None,
        "step": run.step,
        "planned_steps": run.planned_steps,
        "progress_ratio": run.share_done,
        "step_seconds": run.step_seconds,
        "median_step_seconds": run.median_step_seconds,
        "baseline_step_seconds": run.baseline_seconds,
        "timing": run.basis,
        "data_seconds": run.data_seconds,
        "phases": run.phases or None,
        "loss": run.loss,
        **{name: run.figure(name) for name in _FIGURES},
        "last_step_at": run.reported_at,
        "expected_end_at": run.expected_end,
        "gpus": [gpu.uuid for gpu in run.gpus] or None,
        "gpu_memory_bytes": max((gpu.memory_bytes or 0 for gpu in run.gpus), default=0) or None,
        "gpu_utilization_ratio": fmean(utilizations) if utilizations else None,
        "root_cause": run.root_cause,
        "findings": [finding_report(finding, quotes) for finding in analyzer.case.shown()],
    }


def finding_report(finding: Finding, quotes: bool) -> dict[str, Any]:
    fields = {key: getattr(finding, key) for key in _FINDING_KEYS}
    return {**fields, "evidence": finding.evidence if quotes else [], "details": finding.details}


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_known(value), indent=indent)


def _known(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _known(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_known(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not isfinite(value) else value
