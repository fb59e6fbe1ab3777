"""Rewrites the published figures: the data, the plots, and the tables between markers in the README and the manual."""

import re
from collections.abc import Callable
from statistics import geometric_mean

from . import figures, plots, tables
from .figures import Row
from .hosts import LAYOUTS, REPOSITORY
from .libraries import FERRITE, FLOOR, RUST
from .tables import number, table

PAGES = (REPOSITORY / "README.md", REPOSITORY / "docs/performance.md")
FOLDER = REPOSITORY / "docs/performance"
DATA = FOLDER / "results.csv"
# Runs differ by about this much, so a smaller loss is a tie.
TIE = 0.9
MAX_LOSSES, MAX_CLIFFS = 12, 6
WORKLOADS = {
    "yardstick": "Common operations",
    "features": "Every family of routines, from 1 byte to 256 MiB",
    "used": "Data that has just been written, and is then read",
    "kernels": "Five whole programs",
    "startup": "A job from start to end",
}


def headline(rows: list[Row]) -> str:
    """The README's mean leads with 2 PEs."""
    parts = figures.by_table(rows)

    def cell(suite: str, layout: str) -> str:
        part = parts.get((suite, layout), [])
        return number(figures.mean_lead(part)) if figures.ranked(part) else ""

    lines = [[workload, cell(suite, "node"), cell(suite, "net")] for suite, workload in WORKLOADS.items()]
    lines = [line for line in lines if any(line[1:])]
    return table(["Workload", "One host", "Two hosts, over TCP"], lines, 1)


def leads(rows: list[Row]) -> str:
    """The mean lead of each suite in each layout, and the worst."""
    parts = figures.by_table(rows)

    def cell(part: list[Row]) -> str:
        ranked = figures.ranked(part)
        return f"**{number(figures.mean_lead(part))}** ({number(ranked[0][0])})" if ranked else ""

    suites = dict.fromkeys(row.suite for row in rows if row.lead)
    lines = [[suite, *(cell(parts.get((suite, layout), [])) for layout in LAYOUTS)] for suite in suites]
    return table(["Suite", *LAYOUTS], lines, 1)


def times(rows: list[Row], suite: str) -> str:
    """Our time on one host and across two, with the lead."""
    found = {(row.case, row.layout): row for row in rows if row.suite == suite}

    def cells(case: str, layout: str) -> list[str]:
        row = found.get((case, layout), Row(suite, layout, case))
        return [number(row.time(FERRITE) or row.time(RUST)), number(row.lead), number(row.ratio(FERRITE, RUST))]

    heads = ["Case", "node, ns", "Lead", "Rust's pace", "net, ns", "Lead", "Rust's pace"]
    lines = [[case, *cells(case, "node"), *cells(case, "net")] for case in dict.fromkeys(case for case, _ in found)]
    filled = [i for i in range(len(heads)) if any(line[i] for line in lines)]
    return table([heads[i] for i in filled], ([line[i] for i in filled] for line in lines), 1)


def old_kernel(rows: list[Row]) -> str:
    """The yardstick on one host without MADV_COLLAPSE, beside our time with it."""
    parts = figures.by_table(rows)
    usual = {row.case: row.time(FERRITE) for row in parts.get(("yardstick", "node"), [])}
    lines = [
        [row.case, number(usual.get(row.case)), number(row.time(FERRITE)), number(row.lead)]
        for row in parts.get(("old-kernel", "node"), [])
    ]
    return table(["Case", "With it, ns", "Without, ns", "Lead without"], lines, 1)


def beside_floor(rows: list[Row], suite: str, heading: str) -> str:
    """Our lead on one host, beside the lead of no library at all."""
    families: dict[str, list[Row]] = {}
    for row in figures.by_table(rows).get((suite, "node"), []):
        families.setdefault(figures.split_case(row.case)[0], []).append(row)

    def mean(part: list[Row], column: str) -> str:
        return number(geometric_mean(lead for row in part if (lead := row.ratio(row.best_peer, column))))

    parts = [*families.items(), ("All", [row for part in families.values() for row in part])]
    lines = [[name, mean(part, FERRITE), mean(part, FLOOR)] for name, part in parts if figures.ranked(part)]
    return table([heading, "Our lead", "The floor's lead"], lines, 1)


def startup(rows: list[Row]) -> str:
    """A whole job in milliseconds, beside the fastest peer."""

    def milliseconds(row: Row, column: str | None) -> str:
        time = row.time(column or "")
        return number(time / 1e6) if time else ""

    jobs = [row for row in rows if row.suite == "startup"]
    lines = [[row.layout, milliseconds(row, FERRITE), milliseconds(row, row.best_peer)] for row in jobs]
    return table(["Layout", "Ferrite, ms", "Fastest peer, ms"], lines, 1)


def paces(rows: list[Row]) -> str:
    """For each suite, how many cases Rust has, and its mean pace."""
    parts = {key: pairs for key, part in figures.by_table(rows).items() if (pairs := figures.paced(part))}

    def cell(suite: str, layout: str) -> str:
        pairs = parts.get((suite, layout))
        return f"{number(geometric_mean(pace for pace, _ in pairs))} in {len(pairs)} cases" if pairs else ""

    lines = [[suite, cell(suite, "node"), cell(suite, "net")] for suite in dict.fromkeys(suite for suite, _ in parts)]
    return table(["Suite", "node", "net"], lines, 1)


def losses(rows: list[Row]) -> str:
    """For each family, its worst loss and how many of its sizes lose."""
    families: dict[tuple[str, str, str], list[tuple[float, Row]]] = {}
    for lead, row in figures.ranked(rows):
        families.setdefault((row.suite, row.layout, figures.split_case(row.case)[0]), []).append((lead, row))
    lines = [
        [row.suite, row.layout, row.case, number(row.time(FERRITE)), number(lead), f"{lost} of {len(family)}"]
        for family in families.values()
        for lead, row in family[:1]
        if (lost := sum(lead < TIE for lead, _ in family))
    ]
    lost, compared = sum(lead < TIE for lead, _ in figures.ranked(rows)), len(figures.ranked(rows))
    heads = ["Suite", "Layout", "Worst of its family", "Our ns", "Lead", "Sizes that lose"]
    count = f"{lost} of {compared:,} comparisons have a lead below {TIE}, in {len(lines)} families. The worst:"
    return f"{count}\n\n{table(heads, lines[:MAX_LOSSES], 3)}"


SECTIONS: dict[str, Callable[[list[Row]], str]] = {
    "headline": headline,
    "leads": leads,
    "startup": startup,
    "yardstick": lambda rows: times(rows, "yardstick"),
    "channels": lambda rows: times(rows, "channels"),
    "uncollapsed": old_kernel,
    "kernels": lambda rows: beside_floor(rows, "kernels", "Kernel"),
    "used": lambda rows: beside_floor(rows, "used", "Family"),
    "paces": paces,
    "losses": losses,
    "cliffs": lambda rows: tables.uneven(rows, MAX_CLIFFS),
}


def publish(fresh: list[Row], has_every_case: bool) -> None:
    """Fresh rows replace those of the same cases. With every case they replace their tables, so that old cases go."""
    parts = figures.by_table(figures.load(DATA) if DATA.exists() else [])
    for key, part in figures.by_table(fresh).items():
        kept = [] if has_every_case else parts.get(key, [])
        parts[key] = list({row.case: row for row in kept + part}.values())
    rows = [row for part in parts.values() for row in part]
    figures.save(rows, DATA)
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES:
        page.write_text(marked.sub(lambda m: f"{m[1]}\n{SECTIONS[m[2]](rows)}\n{m[3]}", page.read_text()))
    plots.draw(rows, FOLDER)
