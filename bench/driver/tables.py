"""Tables of the figures, in Markdown that also reads well on a terminal."""

from collections.abc import Iterable, Sequence

from .figures import FAILED, Row, by_table, cliffs, columns, mean_lead, paced, ranked
from .libraries import FERRITE, FLOOR, RUST


def number(value: float | None) -> str:
    """Three significant digits, but every digit before the point."""
    return "" if value is None else f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(heads: Sequence[str], lines: Iterable[Sequence[str]], text_columns: int) -> str:
    """The first `text_columns` are set left, and the others right."""
    body = list(lines)
    if not body:
        return "None.\n"
    widths = [max(3, *map(len, column)) for column in zip(heads, *body)]
    rule = ["-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)]

    def render(line: Sequence[str]) -> str:
        cells = (cell.ljust(w) if i < text_columns else cell.rjust(w) for i, (cell, w) in enumerate(zip(line, widths)))
        return f"| {' | '.join(cells)} |\n"

    return "".join(map(render, [heads, rule, *body]))


def in_full(rows: list[Row]) -> str:
    def line(row: Row) -> list[str]:
        times = [number(row.time(name)) or (FAILED if name in row.times else "") for name in columns(rows)]
        return [row.case, *times, number(row.lead), str(row.hop or "")]

    return table(["Nanoseconds", *columns(rows), "Lead", "Hop"], map(line, rows), 1)


def summary(rows: list[Row]) -> str:
    lines = [
        [suite, layout, worst[0][1].case, number(worst[0][0]), str(len(worst)), number(mean_lead(part))]
        for (suite, layout), part in by_table(rows).items()
        if (worst := ranked(part))
    ]
    return table(["Suite", "Layout", "Worst case", "Its lead", "Cases", "Mean lead"], lines, 3)


def behind(rows: list[Row], least_lead: float, most_lines: int) -> str:
    lines = [
        [row.suite, row.layout, row.case, peer, number(row.time(peer)), number(row.time(FERRITE)), number(lead)]
        for lead, row in ranked(rows)
        if lead < least_lead and (peer := row.best_peer)
    ]
    return table(["Suite", "Layout", "Case", "Peer", "Its ns", "Our ns", "Lead"], lines[:most_lines], 4)


def above_floor(rows: list[Row], most_lines: int) -> str:
    gaps = sorted(((gap, row) for row in rows if (gap := row.ratio(FERRITE, FLOOR))), key=lambda pair: -pair[0])
    lines = [
        [row.layout, row.case, number(row.time(FLOOR)), number(row.time(FERRITE)), number(gap)] for gap, row in gaps
    ]
    return table(["Layout", "Case", "Floor ns", "Our ns", "Ratio"], lines[:most_lines], 2)


def behind_c(rows: list[Row], most_lines: int) -> str:
    lines = [
        [row.suite, row.layout, row.case, number(row.time(FERRITE)), number(row.time(RUST)), number(pace)]
        for pace, row in paced(rows)
    ]
    return table(["Suite", "Layout", "Case", "C's ns", "Rust's ns", "Rust's pace"], lines[:most_lines], 3)


def uneven(rows: list[Row], most_lines: int) -> str:
    lines = [
        [a.suite, a.layout, a.case, b.case, number(a.time(FERRITE)), number(b.time(FERRITE)), number(height)]
        for height, a, b in cliffs(rows)
    ]
    return table(["Suite", "Layout", "From", "To", "From ns", "To ns", "Height"], lines[:most_lines], 4)
