"""Prints a comparison for people. Only Text objects are printed, so that nothing from a log is taken for markup."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from stepwatch.comparison.compare import Comparison
from stepwatch.outputs.comparison import TONES, Origin, facts_of, row_of
from stepwatch.outputs.table import COLOURS
from stepwatch.text.quoting import printable


def show(comparison: Comparison, origins: tuple[Origin, Origin], console: Console) -> None:
    """The verdict comes last, where it is seen."""
    for letter, side, origin in zip("AB", (comparison.a, comparison.b), origins, strict=True):
        facts = " · ".join(facts_of(side, origin))
        console.print(Text.assemble((f"{letter}  {printable(origin.name)}", "bold"), "  ", (facts, "dim")))
    console.print()
    if comparison.figures:
        _show_figures(comparison, console)
        console.print()
    for sentence in comparison.scope:
        console.print(Text(sentence, "dim"), soft_wrap=True)
    for sentence in comparison.warnings:
        console.print(Text.assemble(("Note: ", "bold yellow"), sentence), soft_wrap=True)
    console.print(Text(comparison.summary, f"bold {COLOURS[TONES[comparison.verdict]]}"), soft_wrap=True)
    if comparison.advice:
        console.print(Text.assemble(("Try: ", "bold"), comparison.advice), soft_wrap=True)


def _show_figures(comparison: Comparison, console: Console) -> None:
    amounts = (Column(title, justify="right", overflow="fold") for title in ("A", "B", "B - A"))
    table = Table("", *amounts, "", box=None, pad_edge=False)
    for row in map(row_of, comparison.figures):
        stress = "bold" if row.is_beyond_noise else ""
        table.add_row(*map(Text, row[:3]), Text(row.difference, stress), Text(row.noise, stress or "dim"))
    console.print(table)
