"""The metrics of runs and findings."""

from collections.abc import Callable, Iterator

from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.exposition import Family, Metric
from stepwatch.runs.run import STATES, Run
from stepwatch.text.quoting import without_password

WORKLOAD = ("workload_namespace", "workload_pod", "workload_container", "slurm_job_id")


def _per_run(name: str, help: str, *labels: str) -> Metric:
    return Metric(f"stepwatch_run_{name}", help, ("run", *labels))


GAUGES: dict[Metric, Callable[[Run], float | None]] = {
    _per_run("step", "The current step, over the whole run where epoch and epoch length allow."): lambda run: run.step,
    _per_run("planned_steps", "The number of steps that the run is to take."): lambda run: run.planned_steps,
    _per_run("progress_ratio", "The share of the planned steps or epochs that is done."): lambda run: run.share_done,
    _per_run("epoch", "The current epoch, as printed."): lambda run: run.last.epoch if run.last else None,
    _per_run("attempt", "Counts up from 1 with each restart."): lambda run: run.attempt,
    _per_run("loss", "The total training loss."): lambda run: run.loss,
    _per_run("learning_rate", "The first learning rate."): lambda run: run.figure("learning_rate"),
    _per_run("gradient_norm", "The norm of the gradient."): lambda run: run.figure("gradient_norm"),
    _per_run("step_duration_seconds", "The true current time of a step."): lambda run: run.step_seconds,
    _per_run("baseline_step_duration_seconds", "The time of a step that is normal for this run."): lambda run: (
        run.baseline_seconds
    ),
    _per_run("data_wait_seconds", "The part of a step spent waiting for data."): lambda run: run.data_seconds,
    _per_run("samples_per_second", "Throughput in samples, as printed."): lambda run: run.figure("samples_per_second"),
    _per_run("tokens_per_second", "Throughput in tokens, as printed."): lambda run: run.figure("tokens_per_second"),
    _per_run("mfu_ratio", "Model FLOPs utilisation, as printed."): lambda run: run.figure("mfu_ratio"),
    _per_run("memory_bytes", "GPU memory by the framework's own count."): lambda run: run.figure("memory_bytes"),
    _per_run("last_step_timestamp_seconds", "When the run last reported a step."): lambda run: run.reported_at,
    _per_run("expected_end_timestamp_seconds", "When the run will end at its current pace."): lambda run: (
        run.expected_end
    ),
    _per_run("resident_memory_bytes", "Host memory of the run's processes."): (
        lambda run: run.processes.resident_bytes if run.processes and run.processes.pids else None
    ),
    Metric(
        "stepwatch_run_cpu_seconds_total", "CPU time of the run's processes since they were found.", ("run",), "counter"
    ): (lambda run: run.processes.cpu_seconds if run.processes and run.processes.pids else None),
}
INFO = _per_run(
    "info",
    "Always 1. `timing` is the source of the step time: printed, timestamps or arrival.",
    "format",
    "timing",
    *WORKLOAD,
)
STATE = _per_run("state", "1 for the state that the run is in, 0 for the others.", "state")
PHASE = _per_run("phase_duration_seconds", "The time of one part of the step, where it is printed.", "phase")
MEMORY_FULL = _per_run(
    "memory_full_timestamp_seconds", "When growing memory will run out, while memory_growth holds.", "cause"
)
FINDING = Metric(
    "stepwatch_finding",
    "1 while a finding is published.",
    ("kind", "severity", "cause", "run", "site", "host", "uuid", *WORKLOAD),
)
FINDINGS = Metric("stepwatch_findings_total", "Findings published since the daemon started.", ("kind",), "counter")
DETAILS = {  # and the key in a finding's details
    Metric("stepwatch_finding_rank", "The rank that failed first, or that straggles.", ("run", "kind")): "rank",
    Metric("stepwatch_finding_requested_bytes", "The allocation that failed.", ("run", "kind")): "requested_bytes",
}
SITE = Metric(
    "stepwatch_site_info",
    "Always 1. What this daemon's findings are labelled with, and where their links lead.",
    ("site", "host", "external_url"),
)

METRICS = (INFO, STATE, *GAUGES, PHASE, MEMORY_FULL, FINDING, FINDINGS, *DETAILS, SITE)


def families(monitor: Monitor, now: float) -> Iterator[Family]:
    yield from _of_runs(monitor)
    yield from _of_findings(monitor, now)


def _of_runs(monitor: Monitor) -> Iterator[Family]:
    analyzers = monitor.analyzers()
    runs = [((analyzer.run.name,), analyzer.run) for analyzer in analyzers]
    info = []
    for analyzer in analyzers:
        run, labels = analyzer.run, monitor.labels_of(analyzer)
        info.append(((run.name, run.format or "", run.basis or "", *(labels.get(name, "") for name in WORKLOAD)), 1))
    yield INFO, info
    yield STATE, [((run.name, state), run.state == state) for _, run in runs for state in STATES]
    for metric, read in GAUGES.items():
        yield metric, [(name, read(run)) for name, run in runs]
    yield PHASE, [((run.name, phase), seconds) for _, run in runs for phase, seconds in run.phases.items()]


def _of_findings(monitor: Monitor, now: float) -> Iterator[Family]:
    # Gathered in dictionaries, since a series that came twice would spoil the scrape. The latest episode wins.
    findings = [(analyzer.run.name, finding) for analyzer in monitor.analyzers() for finding in analyzer.case.shown()]
    full_at = {
        (run, finding.details["cause"]): now + finding.details["seconds_until_full"]
        for run, finding in findings
        if finding.active and "seconds_until_full" in finding.details
    }
    yield MEMORY_FULL, full_at.items()
    alerts = monitor.board.firing.values()
    yield FINDING, {tuple(alert.labels.get(name, "") for name in FINDING.labels): 1 for alert in alerts}.items()
    yield FINDINGS, [((kind,), total) for kind, total in monitor.board.totals.items()]
    due = {(run, finding.kind): finding.details for run, finding in findings if finding.is_due(now)}
    for metric, key in DETAILS.items():
        yield metric, [(labels, details.get(key)) for labels, details in due.items()]
    settings = monitor.settings
    yield SITE, [((settings.site, settings.host, without_password(settings.web.external_url or "")), 1)]
