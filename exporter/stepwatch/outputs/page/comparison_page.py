"""Fills the page of two runs compared, which is served or written as one file."""

from typing import Any

from stepwatch.comparison.compare import Comparison
from stepwatch.outputs.comparison import TONES, Origin, facts_of, row_of
from stepwatch.outputs.page.comparison_charts import Overlays
from stepwatch.outputs.page.render import render

HEADLINES = {"not_slower": "B is not slower than A", "slower": "B is slower than A", "unknown": "Too little to tell"}


def template_values(comparison: Comparison, origins: tuple[Origin, Origin]) -> dict[str, Any]:
    sides = zip("AB", (comparison.a, comparison.b), origins, strict=True)
    return {
        "comparison": comparison,
        "headline": HEADLINES[comparison.verdict],
        "tone": TONES[comparison.verdict],
        "sides": [(letter, side.run, origin.name, facts_of(side, origin)) for letter, side, origin in sides],
        "rows": list(map(row_of, comparison.figures)),
        "overlays": Overlays(comparison),
    }


def comparison_page(comparison: Comparison, origins: tuple[Origin, Origin], now: float) -> str:
    return render("compare.html", None, is_live=False, quotes=True, now=now, **template_values(comparison, origins))
