"""Grafana's JSON for the few kinds of panel that the dashboards use."""

import re
from typing import Any, NamedTuple

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
TARGET = 'job=~"$job", instance=~"$instance"'
GRID = 24  # columns
GOOD, WARN, BAD, NOTE = "green", "orange", "red", "blue"
COLOURS = {
    "critical": BAD,
    "warning": WARN,
    "info": NOTE,
    "running": GOOD,
    "starting": NOTE,
    "failed": BAD,
    "finished": "text",
    "stopped": "text",
    "unknown": "text",
}
HEADINGS = {"gpu": "GPU", "uuid": "UUID", "kind": "Finding", "driver_version": "Driver", "slurm_job_id": "Slurm job"}

_KEEP = "${__url_time_range}&${datasource:queryparam}"
_INSTANCE = "var-instance=${__data.fields.instance:percentencode}"
LINKS = {
    "run": f"/d/stepwatch-run?{_KEEP}&{_INSTANCE}&var-run=${{__value.raw:percentencode}}",
    "instance": f"/d/stepwatch-gpus?{_KEEP}&{_INSTANCE}",
}

# Series that are recorded for the whole fleet have no `job` or `instance`, so they are not among these.
_SELECTOR = re.compile(r"(?<![\w:])(up|stepwatch_\w+|run:stepwatch_(?:gpu|goodput)\w*:\w+)(?:\{(.*?)\})?(?![\w:])")


class Column(NamedTuple):
    query: str
    unit: str = "none"
    warn_at: float | None = None


def scoped(query: str, is_of_run: bool) -> str:
    """Narrows every selector to the chosen daemons, and those of runs to the chosen run."""

    def narrow(match: re.Match[str]) -> str:
        has_run = is_of_run and match[1].startswith(("stepwatch_run_", "stepwatch_finding", "run:"))
        return match[1] + "{" + ", ".join(filter(None, [TARGET, 'run="$run"' if has_run else "", match[2]])) + "}"

    return _SELECTOR.sub(narrow, query)


def stat(
    title: str, about: str, query: str, unit: str = "none", *, alarm: str = "", label: str = "", width: int = 4
) -> Json:
    """`alarm` is the colour of any value above 0. With `label`, that label is shown in place of the value."""
    target = {"expr": query, "instant": True, "legendFormat": f"{{{{{label}}}}}" if label else title}
    steps = _thresholds(GOOD, 1, alarm) if alarm else _thresholds("text")
    options = {"reduceOptions": {"calcs": ["lastNotNull"]}, "textMode": "name" if label else "value"}
    return _panel("stat", title, about, [target], {"unit": unit, "thresholds": steps}, options, width=width, height=4)


def chart(title: str, about: str, unit: str, series: dict[str, str], width: int = 12, style: str = "lines") -> Json:
    """`series` maps legends to queries. `style` is lines, stacked, bars, or free for an axis that need not show 0."""
    styles: dict[str, Json] = {
        "lines": {"axisSoftMin": 0},
        "stacked": {"axisSoftMin": 0, "fillOpacity": 50, "stacking": {"mode": "normal"}},
        "bars": {"axisSoftMin": 0, "fillOpacity": 80, "drawStyle": "bars"},
        "free": {},
    }
    targets = [{"expr": query, "legendFormat": legend} for legend, query in series.items()]
    dashed = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
    overrides = [_override(legend, dashed) for legend in series if legend == "Baseline"]
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": {"lineWidth": 2, **styles[style]}}
    options = {"tooltip": {"mode": "multi", "sort": "desc"}}
    return _panel("timeseries", title, about, targets, defaults, options, overrides, width)


def timeline(title: str, about: str, legend: str) -> Json:
    """A bar for each finding, in the colour of its severity."""
    levels = dict(enumerate(("info", "warning", "critical"), 1))
    query = " or ".join(f'{n} * stepwatch_finding{{severity="{name}"}}' for n, name in levels.items())
    names = {str(n): {"text": name, "color": COLOURS[name]} for n, name in levels.items()}
    defaults = {"unit": "none", "color": {"mode": "fixed"}, "mappings": [{"type": "value", "options": names}]}
    options = {"showValue": "never", "mergeValues": True, "legend": {"showLegend": False}}
    return _panel("state-timeline", title, about, [{"expr": query, "legendFormat": legend}], defaults, options)


def table(
    title: str, about: str, labels: str, rows: str, columns: dict[str, Column], sort: str, width: int = GRID
) -> Json:
    """A row for each series of `rows`, with these `labels` and then the `columns`. `-` before `sort` descends."""
    names = labels.split()
    queries = {"Rows": rows} | {heading: column.query for heading, column in columns.items()}
    targets = [
        {"expr": f"max by ({', '.join(names)}) ({query})", "refId": heading, "instant": True, "format": "table"}
        for heading, query in queries.items()
    ]
    headings = {name: HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in names}
    headings |= {f"Value #{heading}": heading for heading in columns}
    organize = {
        "excludeByName": dict.fromkeys(["Time", "Value", "Value #Rows"], True),
        "indexByName": {name: index for index, name in enumerate(headings)},
    }
    overrides = []
    for name, heading in headings.items():
        properties: Json = {"displayName": heading}
        if column := columns.get(heading):
            properties["unit"] = column.unit
            if column.warn_at is not None:
                properties["thresholds"] = _thresholds("text", column.warn_at, WARN)
        elif name in LINKS and "instance" in names:
            properties["links"] = [{"title": f"Open this {name}", "url": LINKS[name]}]
        elif name in ("severity", "state"):
            properties["mappings"] = [{"type": "value", "options": {k: {"color": v} for k, v in COLOURS.items()}}]
        overrides.append(_override(name, properties))
    defaults = {
        "unit": "none",
        "thresholds": _thresholds("text"),
        "custom": {"filterable": True, "cellOptions": {"type": "color-text"}},
    }
    options = {"sortBy": [{"displayName": sort.lstrip("-"), "desc": sort.startswith("-")}]}
    return _panel("table", title, about, targets, defaults, options, overrides, width) | {
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": organize}]
    }


def row(title: str) -> Json:
    return {"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": {"w": GRID, "h": 1}}


def dashboard(name: str, title: str, about: str, panels: list[Json], marks: str = "") -> Json:
    """`marks` is a query for the findings to draw across every chart."""
    is_of_run = name == "run"
    x = y = bottom = 0
    for number, panel in enumerate(panels, 1):
        place = panel["gridPos"]
        if x + place["w"] > GRID:
            x, y = 0, bottom
        place.update(x=x, y=y)
        x, bottom, panel["id"] = x + place["w"], max(bottom, y + place["h"]), number
        for target in panel.get("targets", []):
            target["expr"] = scoped(target["expr"], is_of_run)
    variables = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        _variable("job", "stepwatch_build_info"),
        _variable("instance", 'stepwatch_build_info{job=~"$job"}'),
        *([_variable("run", f"stepwatch_run_info{{{TARGET}}}", is_single=True)] if is_of_run else []),
    ]
    annotation = {"name": "Findings", "datasource": SOURCE, "enable": True, "iconColor": BAD, "step": "30s"}
    annotation |= {"expr": scoped(marks, is_of_run), "titleFormat": "{{kind}}", "tagKeys": "severity,cause,host,uuid"}
    link = {"type": "dashboards", "title": "stepwatch", "tags": ["stepwatch"], "includeVars": True, "keepTime": True}
    return {
        "uid": f"stepwatch-{name}",
        "title": f"stepwatch / {title}",
        "description": about,
        "tags": ["stepwatch"],
        "schemaVersion": 39,
        "editable": False,
        "graphTooltip": 1,
        "timezone": "browser",
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "links": [link | {"asDropdown": False, "targetBlank": False, "icon": "dashboard", "tooltip": ""}],
        "templating": {"list": variables},
        "annotations": {"list": [annotation] if marks else []},
        "panels": panels,
    }


def _panel(
    kind: str,
    title: str,
    about: str,
    targets: list[Json],
    defaults: Json,
    options: Json,
    overrides: list[Json] | None = None,
    width: int = GRID,
    height: int = 8,
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": height},
        "targets": [{"refId": chr(ord("A") + index), **target} for index, target in enumerate(targets)],
        "fieldConfig": {"defaults": defaults, "overrides": overrides or []},
        "options": options,
    }


def _thresholds(colour: str, limit: float | None = None, beyond: str = "") -> Json:
    steps = [{"value": None, "color": colour}, *([] if limit is None else [{"value": limit, "color": beyond}])]
    return {"mode": "absolute", "steps": steps}


def _override(name: str, properties: Json) -> Json:
    return {
        "matcher": {"id": "byName", "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def _variable(label: str, selector: str, is_single: bool = False) -> Json:
    choice = {} if is_single else {"multi": True, "includeAll": True, "allValue": ".+"}
    return {
        "name": label,
        "label": label.capitalize(),
        "type": "query",
        "datasource": SOURCE,
        "query": f"label_values({selector}, {label})",
        "refresh": 2,  # when the time range changes
        "sort": 1,
        **choice,
    }
