"""Whatever two logs hold, they get an answer in every form. A crash would exit with 1, which means slower."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stepwatch.comparison.compare import compare
from stepwatch.outputs.comparison import Origin, comparison_report
from stepwatch.outputs.page.comparison_page import comparison_page
from stepwatch.outputs.report import to_json
from support.core import check

FIGURES = st.sampled_from([None, 0.4, 0.5, 9.0, 0, -1, 1e-44, 1e-9, 3e38, 1e300, "NaN", "Infinity"])
NAMES = "step_seconds", "data_seconds", "loss", "memory_bytes", "samples_per_second"
# A number of reports, by how much the counter moves at each, its jump before them, and their figures.
SECTIONS = st.tuples(
    st.sampled_from([1, 2, 5, 40, 260]),
    st.sampled_from([1, 1, 50, 10**12]),
    st.sampled_from([0, 0, 0, -3, -(10**15)]),
    st.tuples(*[FIGURES] * len(NAMES)),
)
LOGS = st.tuples(st.sampled_from(["step", "step", "epoch"]), st.lists(SECTIONS, min_size=1, max_size=4))


def view_of(counter, sections):
    lines, position = [], 0
    for count, stride, jump, figures in sections:
        position = max(position + jump, 0)
        known = {name: figure for name, figure in zip(NAMES, figures, strict=True) if figure is not None}
        for _ in range(count):
            position += stride
            lines.append(json.dumps({counter: position, "loss": 1.0, **known}) + "\n")
    return check("".join(lines)).view


@settings(max_examples=60)
@given(LOGS, LOGS)
def test_any_two_runs_get_an_answer(a, b):
    comparison, origins = compare(view_of(*a), view_of(*b)), (Origin("a"), Origin("b"))
    assert json.loads(to_json(comparison_report(comparison, origins)))["summary"].endswith(".")
    assert "</main>" in comparison_page(comparison, origins, now=0)
