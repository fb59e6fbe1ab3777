"""The results: a row for each case and layout, kept as CSV, and what stands out in them."""

import csv
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from .libraries import FERRITE, FLOOR, RUST

# A step between neighbouring sizes that costs this much more than their ratio explains is a cliff.
CLIFF = 1.6
# Smaller steps, in nanoseconds, are a few instructions.
NOTICEABLE = 10
FAILED = "failed"


def split_case(case: str) -> tuple[str, int]:
    """The family and the size, which is 0 outside a sweep."""
    family, _, size = case.partition("/")
    return family, int(size or 0)


@dataclass(frozen=True)
class Sample:
    # Nanoseconds, or NaN for a failure.
    time: float
    # Nanoseconds between the cores at the time, or 0 if unknown: see cases/hop.c.
    hop: int


def alike(hop: int, other: int) -> bool:
    return not hop or not other or max(hop, other) < 1.35 * min(hop, other)


@dataclass
class Row:
    suite: str
    layout: str
    case: str
    # The hop at which the times were taken.
    hop: int = 0
    # Nanoseconds for each column, or NaN for a failure.
    times: dict[str, float] = field(default_factory=dict)

    def settle(self, samples: dict[str, list[Sample]]) -> bool:
        """Takes each column's best time, as noise only adds, at the hop that most columns met. Returns whether all did."""

        def at(hop: int) -> list[list[float]]:
            return [[sample.time for sample in column if alike(sample.hop, hop)] for column in samples.values()]

        hops = [sample.hop for sample in samples.get(FERRITE, []) if sample.hop]
        self.hop = max(hops, key=lambda hop: (sum(map(bool, at(hop))), sum(map(len, at(hop)))), default=0)
        for column, like, every in zip(samples, at(self.hop), at(0)):
            self.times[column] = math.nan if any(map(math.isnan, every)) else min(like or every)
        return all(at(self.hop))

    def time(self, column: str) -> float | None:
        time = self.times.get(column, math.nan)
        return None if math.isnan(time) else time

    def ratio(self, over: str | None, under: str) -> float | None:
        upper, lower = self.time(over or ""), self.time(under)
        return upper / lower if upper and lower else None

    @property
    def best_peer(self) -> str | None:
        peers = [column for column in self.times if column not in (FERRITE, RUST, FLOOR) and self.time(column)]
        return min(peers, key=self.times.__getitem__, default=None)

    @property
    def lead(self) -> float | None:
        return self.ratio(self.best_peer, FERRITE)

    @property
    def is_our_failure(self) -> bool:
        return any(math.isnan(self.times.get(column, 0)) for column in (FERRITE, RUST, FLOOR))


def columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row.times))


def save(rows: list[Row], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["suite", "layout", "case", "hop", *columns(rows)], lineterminator="\n")
        writer.writeheader()
        for row in rows:
            times = {column: FAILED if math.isnan(time) else f"{time:.2f}" for column, time in row.times.items()}
            writer.writerow({"suite": row.suite, "layout": row.layout, "case": row.case, "hop": row.hop} | times)


def load(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return [
            Row(
                line.pop("suite"),
                line.pop("layout"),
                line.pop("case"),
                int(line.pop("hop")),
                {column: math.nan if time == FAILED else float(time) for column, time in line.items() if time},
            )
            for line in csv.DictReader(file)
        ]


def by_table(rows: Iterable[Row]) -> dict[tuple[str, str], list[Row]]:
    """The rows of each suite and layout."""
    tables: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        tables.setdefault((row.suite, row.layout), []).append(row)
    return tables


def ranked(rows: Iterable[Row]) -> list[tuple[float, Row]]:
    """The rows that have a peer, with their leads, least first."""
    return sorted(((row.lead, row) for row in rows if row.lead), key=lambda pair: pair[0])


def paced(rows: Iterable[Row]) -> list[tuple[float, Row]]:
    """The rows that Rust ran too, with C's time over Rust's, least first."""
    return sorted(((pace, row) for row in rows if (pace := row.ratio(FERRITE, RUST))), key=lambda pair: pair[0])


def mean_lead(rows: Iterable[Row]) -> float:
    return statistics.geometric_mean(lead for lead, _ in ranked(rows))


def step(smaller: Row, larger: Row, column: str) -> float:
    """How much the larger case costs beyond its share, or else how much the smaller costs beyond the larger."""
    before, after = smaller.time(column), larger.time(column)
    if not before or not after or abs(after - before) < NOTICEABLE:
        return 1
    return max(1, before / after, after / before * split_case(smaller.case)[1] / split_case(larger.case)[1])


def cliffs(rows: Iterable[Row]) -> list[tuple[float, Row, Row]]:
    """Our steps between neighbouring sizes, worst first. What the floor or else every peer shares is the machine's."""
    sweeps: dict[tuple[str, str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: split_case(row.case)[1]):
        # A kernel's size is not its amount of work.
        if row.suite != "kernels":
            sweeps.setdefault((row.suite, row.layout, split_case(row.case)[0]), []).append(row)
    found = []
    for smaller, larger in (pair for sweep in sweeps.values() for pair in pairwise(sweep)):
        others = [FLOOR] if FLOOR in larger.times else [column for column in larger.times if column != FERRITE]
        height = step(smaller, larger, FERRITE) / min((step(smaller, larger, other) for other in others), default=1)
        are_neighbours = split_case(larger.case)[1] <= 5 * split_case(smaller.case)[1]
        if height > CLIFF and are_neighbours and alike(smaller.hop, larger.hop):
            found.append((height, smaller, larger))
    return sorted(found, key=lambda cliff: -cliff[0])
