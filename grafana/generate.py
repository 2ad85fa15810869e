"""Writes the dashboards: `python grafana/generate.py [FOLDER]`. Queries gain their job, instance and run filters."""

import json
import sys
from pathlib import Path

from panels import BAD, WARN, Column, Json, chart, dashboard, row, stat, table, timeline

STEP = "stepwatch_run_step_duration_seconds"
BASELINE = "stepwatch_run_baseline_step_duration_seconds"
WAIT = "stepwatch_run_data_wait_seconds"
PHASES = "stepwatch_run_phase_duration_seconds"
SLOWER = f"round({STEP} / {BASELINE} - 1, 0.001)"
END = "stepwatch_run_expected_end_timestamp_seconds * 1000"
OVERDUE = "stepwatch_run_overdue_seconds"
# An overdue run's state is still `running`, which must not be all that people see of it.
STATE = f'label_replace({OVERDUE} * 0 + 1, "state", "overdue", "", "") or on (instance, run) stepwatch_run_state == 1'
RUNNING = 'stepwatch_run_state{state="running"} == 1'
RUN_TROUBLE = 'stepwatch_finding{run!="", severity!="info"}'
MACHINE_TROUBLE = 'stepwatch_finding{host!="", severity!="info"}'
LOSSES = 'use!~"training|evaluation|other"'
HOURS, HOURS_LOST = "run:stepwatch_gpu_hours:sum1d", f"run:stepwatch_gpu_hours:sum1d{{{LOSSES}}}"
GOODPUT = "stepwatch_run_goodput_ratio"
TEMPERATURE = 'stepwatch_gpu_temperature_celsius{sensor="gpu"}'
MEMORY_SHARE = "stepwatch_gpu_memory_used_bytes / stepwatch_gpu_memory_total_bytes"
GPU = "{{instance}} GPU {{gpu}}"


def rate(counter: str) -> str:
    return f"rate({counter}[$__rate_interval])"


def news(counter: str) -> str:
    return f"increase({counter}[$__rate_interval]) > 0"


def count(query: str) -> str:
    """Zero where a daemon answers, and no value where none does."""
    return f"count({query}) or 0 * count(stepwatch_build_info)"


def gpu_charts(narrow: str = "") -> list[Json]:
    reasons = 'stepwatch_gpu_clock_event_active{reason=~".*thermal|power.*|hw_slowdown"}'
    held_down = f"({rate('stepwatch_gpu_throttled_seconds_total')} or {reasons}) > 0"
    busy, clock = rate("stepwatch_gpu_busy_seconds_total"), 'stepwatch_gpu_clock_hertz{clock="sm"}'
    return [
        chart(title, about, unit, {legend: query + narrow}, width=8)
        for title, about, unit, legend, query in (
            (
                "Utilisation",
                "Time with a kernel running. One that waits for a peer counts too.",
                "percentunit",
                GPU,
                busy,
            ),
            ("Memory in use", "Of the whole card, by all processes.", "percentunit", GPU, MEMORY_SHARE),
            ("Power", "What the card draws.", "watt", GPU, "stepwatch_gpu_power_watts"),
            ("Temperature", "At the GPU's own sensor.", "celsius", GPU, TEMPERATURE),
            ("Clock", "Of the SMs. An idle GPU lowers it by itself.", "hertz", GPU, clock),
            ("Time throttled", "The power cap is routine; heat is not.", "percentunit", GPU + " {{reason}}", held_down),
        )
    ]


def machine_findings(width: int) -> Json:
    about = "What is wrong with GPUs and drivers now. Empty is good."
    labels = "severity instance kind cause uuid"
    return table("Machines that need attention", about, labels, MACHINE_TROUBLE, {}, "Severity", width)


def overview() -> Json:
    down = "up == 0 and on (job, instance) last_over_time(stepwatch_build_info[1d])"
    on_time = f"max by (instance, run) ({RUNNING} unless on (instance, run) {OVERDUE})"
    goodput = f'sum({HOURS}{{use="training"}}) / sum({HOURS})'
    being_lost = f"sum by (use) (sum_over_time(run:stepwatch_gpu_seconds:increase1m{{{LOSSES}}}[10m])) / 600"
    panels = [
        stat("Running", "Runs that have stepped, and are not overdue.", count(on_time), width=3),
        stat("Overdue", "Runs that are silent for far longer than usual.", count(OVERDUE), alarm=WARN, width=3),
        stat(
            "Need attention", "Runs with an alert.", count(f"max by (site, run) ({RUN_TROUBLE})"), alarm=WARN, width=3
        ),
        stat("Failed", "Failed runs that are still kept.", count('stepwatch_run_state{state="failed"} == 1'), width=3),
        stat("Machine faults", "Alerts about GPUs and drivers.", count(MACHINE_TROUBLE), alarm=BAD, width=3),
        stat(
            "GPU-hours lost",
            "To all but training and evaluation, in the last day.",
            f"sum({HOURS_LOST})",
            "short",
            width=3,
        ),
        stat("Goodput", "The share of the last day's GPU-hours that went to steps.", goodput, "percentunit", width=3),
        stat("Daemons down", "Their runs are missing from this page.", count(down), alarm=BAD, width=3),
        table(
            "Runs that need attention",
            "What is wrong now, and why. Empty is good. A run's name opens its dashboard.",
            "severity run kind cause instance",
            RUN_TROUBLE,
            {},
            "Severity",
            width=14,
        ),
        machine_findings(width=10),
        table(
            "All runs",
            "A blank cell is a figure that the run's log does not give.",
            "run state instance",
            STATE,
            {
                "Progress": Column("stepwatch_run_progress_ratio", "percentunit"),
                "Step": Column("stepwatch_run_step", "locale"),
                "Step time": Column(STEP, "s"),
                "Above baseline": Column(SLOWER, "percentunit", warn_at=0.1),
                "Data wait": Column(f"{WAIT} / {STEP}", "percentunit", warn_at=0.3),
                "Goodput": Column(GOODPUT, "percentunit"),
                "Loss": Column("stepwatch_run_loss"),
                "Last report": Column("stepwatch_run_last_step_timestamp_seconds * 1000", "dateTimeFromNow"),
                "Ends": Column(END, "dateTimeFromNow"),
            },
            "-Above baseline",
        ),
        timeline("Findings over time", "When each was published.", "{{run}}{{host}}: {{kind}}"),
        row("What it costs"),
        chart(
            "Step time above baseline",
            "The ten running runs that are furthest above their own.",
            "percentunit",
            {"{{run}}": f"topk(10, {SLOWER} and on (instance, run) {RUNNING})"},
        ),
        chart(
            "Goodput in the last hour",
            "The ten runs that gave the least of their time to steps that were kept.",
            "percentunit",
            {"{{run}}": "bottomk(10, run:stepwatch_goodput:ratio1h)"},
        ),
        chart(
            "GPUs' worth of time being lost",
            "A run on 8 GPUs that waits for a quarter of each step loses 2. Downtime shows at the next start.",
            "short",
            {"{{use}}": being_lost},
            width=8,
            style="stacked",
        ),
        table(
            "GPU-hours in the last day, by use",
            "Only runs whose GPUs are known are counted. `other` is what could not be told.",
            "use",
            HOURS,
            {"GPU-hours": Column(f"sum by (use) ({HOURS})", "short")},
            "-GPU-hours",
            width=6,
        ),
        table(
            "GPU-hours lost in the last day",
            "By run and cause.",
            "run use instance",
            HOURS_LOST,
            {"GPU-hours": Column(HOURS_LOST, "short")},
            "-GPU-hours",
            width=10,
        ),
    ]
    return dashboard("overview", "Overview", "Which runs need attention, and why.", panels)


def run() -> Json:
    rest = f"clamp_min({STEP} - ({WAIT} or 0 * {STEP}) - (sum without (phase) ({PHASES}) or 0 * {STEP}), 0)"
    index = " * on (job, instance, uuid) group_left (gpu) stepwatch_gpu_info"
    speeds = {"Samples": "stepwatch_run_samples_per_second", "Tokens": "stepwatch_run_tokens_per_second"}
    cpu = {"Cores": rate("stepwatch_run_cpu_seconds_total"), "Waiting": rate("stepwatch_run_cpu_wait_seconds_total")}
    panels = [
        stat("State", "By its log and its processes.", STATE, label="state"),
        stat("Step", "Over the whole run.", "stepwatch_run_step", "locale"),
        stat("Progress", "Of the planned steps or epochs.", "stepwatch_run_progress_ratio", "percentunit"),
        stat("Step time", "The true current time, whatever the log prints.", STEP, "s"),
        stat("Above baseline", "Against what is normal for this run.", SLOWER, "percentunit"),
        stat("Ends", "At the current pace. Empty once the run is overdue.", END, "dateTimeFromNow"),
        chart("Step time", "The baseline is learnt from the run itself.", "s", {"Step": STEP, "Baseline": BASELINE}),
        chart(
            "Where the step's time goes",
            "By the log or the stacks. Forward and backward times that are printed without a CUDA sync run low.",
            "s",
            {"data wait": WAIT, "{{phase}}": PHASES, "the rest": rest},
            style="stacked",
        ),
        timeline("Findings", "When each was published. Empty is good.", "{{kind}} {{cause}}"),
        row("Where its time goes"),
        chart(
            "Wall time by use",
            "Summed since the run began, over all its attempts.",
            "s",
            {"{{use}}": "stepwatch_run_time_seconds_total > 0"},
            style="stacked",
        ),
        chart(
            "Goodput",
            "The share of its time that went to steps that were kept, without data wait and slowdowns.",
            "percentunit",
            {"Whole run": GOODPUT, "Last hour": "run:stepwatch_goodput:ratio1h"},
        ),
        row("What its processes do"),
        chart(
            "Activities",
            "From samples of its Python stacks. A GPU's time shows wherever the program waits for the GPU.",
            "percentunit",
            {"{{activity}}": "stepwatch_run_activity_ratio > 0"},
            style="stacked",
        ),
        table(
            "Code to look at",
            "Where the stacks place each present finding. Empty is good, unless stepwatch_run_stacks_up is 0.",
            "kind function location",
            "stepwatch_finding_location_info",
            {},
            "Kind",
            width=12,
        ),
        row("Learning"),
        chart("Loss", "The total training loss. A gap may be NaN.", "none", {"Loss": "stepwatch_run_loss"}, 6, "free"),
        chart("Learning rate", "The first that is printed.", "sci", {"Rate": "stepwatch_run_learning_rate"}, 6),
        chart("Gradient norm", "Where it is printed.", "none", {"Norm": "stepwatch_run_gradient_norm"}, 6),
        chart("Throughput", "Per second, where it is printed.", "short", speeds, 6),
        row("Memory and CPU"),
        chart(
            "GPU memory",
            "NVML's figure adds the allocator's cache and the CUDA context to the framework's. That is no leak.",
            "bytes",
            {"Framework": "stepwatch_run_memory_bytes", "NVML, GPU {{gpu}}": "stepwatch_run_gpu_memory_bytes" + index},
        ),
        chart(
            "Host memory", "Of the run's processes.", "bytes", {"Resident": "stepwatch_run_resident_memory_bytes"}, 6
        ),
        chart(
            "CPU", "Cores in use, loaders included, and the share of its time that it waits for one.", "short", cpu, 6
        ),
        row("This run's GPUs"),
        *gpu_charts(" and on (uuid) stepwatch_run_gpu_info"),
    ]
    return dashboard(
        "run", "Run", "Is it the code, the data or the machine?", panels, 'stepwatch_finding{severity!="info"}'
    )


def gpus() -> Json:
    throttled = 'stepwatch_finding{host!="", kind="gpu_throttled"}'
    faulty = 'stepwatch_finding{host!="", kind="gpu_hardware_fault"}'
    last_xid, runs = "stepwatch_gpu_last_xid_timestamp_seconds", "driver_version:stepwatch_runs:count1d"
    # A rare code's counter is first seen at 1, which increase() takes for no change.
    xids = f"{news('stepwatch_gpu_xid_errors_total')} or clamp_max({last_xid} > time() - 60 - $__interval_ms / 1000, 1)"
    link_errors = {
        GPU + " PCIe replays": news("stepwatch_gpu_pcie_replays_total"),
        GPU + " NVLink {{error}}": news("stepwatch_gpu_nvlink_errors_total"),
    }
    panels = [
        stat("GPUs", "That NVML has listed.", "count(max by (uuid) (stepwatch_gpu_info))"),
        stat("Lost", "GPUs that do not answer.", count("stepwatch_gpu_up == 0"), alarm=BAD),
        stat("Faulty", "GPUs that need a reset or repair.", count(faulty), alarm=BAD),
        stat("Throttled", "GPUs whose clocks are held down under load.", count(throttled), alarm=WARN),
        stat("Utilisation", "The mean of all GPUs.", "avg(stepwatch_gpu_utilization_ratio)", "percentunit"),
        stat("Driver versions", "In use.", "count(count by (driver_version) (stepwatch_gpu_info))"),
        machine_findings(width=12),
        table(
            "Xids",
            "Faults that the driver has reported. 13, 31, 43 and 45 usually come from a program.",
            "instance gpu xid",
            last_xid,
            {"Last seen": Column(f"{last_xid} * 1000", "dateTimeFromNow")},
            "-Last seen",
            width=12,
        ),
        table(
            "GPUs",
            "A blank cell is a reading that the card does not give.",
            "instance gpu model driver_version uuid",
            "stepwatch_gpu_info",
            {
                "Up": Column("stepwatch_gpu_up", "bool_yes_no"),
                "Runs": Column("count by (instance, uuid) (stepwatch_run_gpu_info)"),
                "Utilisation": Column("stepwatch_gpu_utilization_ratio", "percentunit"),
                "Memory": Column(MEMORY_SHARE, "percentunit"),
                "Temperature": Column(TEMPERATURE, "celsius", warn_at=85),
                "Remapped rows": Column("sum without (error) (stepwatch_gpu_remapped_rows)"),
            },
            "Instance",
        ),
        row("Load"),
        *gpu_charts(),
        row("Errors"),
        *(
            chart(title, "New ones. Empty is good.", "short", series, width=8, style="bars")
            for title, series in (
                ("Xid errors", {GPU + " Xid {{xid}}": xids}),
                ("ECC errors", {GPU + " {{error}}": news("stepwatch_gpu_ecc_errors_total")}),
                ("Link errors", link_errors),
            )
        ),
        row("Drivers, in the whole fleet"),
        table(
            "CUDA faults by driver version",
            "Runs of the last day. Faults that were blamed on hardware are left out.",
            "driver_version",
            runs,
            {
                "Runs": Column(runs),
                "With a fault": Column("driver_version:stepwatch_faulted_runs:count1d"),
                "Share": Column("driver_version:stepwatch_faulted_runs:ratio1d", "percentunit", warn_at=0.1),
            },
            "-Share",
            width=12,
        ),
        table(
            "Runs with a CUDA fault",
            "In the last day. If they share one machine or one program, suspect that before the driver.",
            "driver_version site run",
            "max_over_time(run:stepwatch_cuda_fault:bool[1d]) == 1",
            {},
            "Driver",
            width=12,
        ),
    ]
    return dashboard("gpus", "GPUs and drivers", "Health, throttling and faults.", panels, MACHINE_TROUBLE)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "dashboards"
    for make in overview, run, gpus:
        (folder / f"{make.__name__}.json").write_text(json.dumps(make(), indent=2) + "\n")
