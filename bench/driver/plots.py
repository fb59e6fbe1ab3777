"""Plots of the figures, drawn by gnuplot."""

import subprocess
from pathlib import Path

from .figures import Row, split_case
from .hosts import LAYOUTS
from .libraries import FERRITE, FLOOR

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
SIZES = 'set logscale xy; set xtics ("1" 1, "32" 32, "1K" 2**10, "32K" 2**15, "1M" 2**20, "32M" 2**25)\n'
LEVEL = "1 notitle lc 'black' dt 2"

Curve = list[tuple[float, float]]


def panel(title: str, curves: dict[str, Curve], *more: str) -> str:
    """The commands for one panel. A curve's colour follows from its place."""
    shown = [(name, points, colour) for (name, points), colour in zip(curves.items(), COLOURS) if points]
    if not shown:
        return "set multiplot next\n"
    styles = [f"'-' title '{name}' with linespoints pt 7 ps 0.35 lw 1.6 lc '{colour}'" for name, _, colour in shown]
    data = "".join("".join(f"{x} {y:.4g}\n" for x, y in sorted(points)) + "e\n" for _, points, _ in shown)
    return f"set title '{title}'\nplot {', '.join([*styles, *more])}\n{data}"


def render(path: Path, grid: tuple[int, int], commands: str) -> None:
    rows, columns = grid
    script = f"""set terminal svg size 900,{290 * rows} font 'sans-serif,12' background 'white' noenhanced
        set border 3 lc '#666666'; set tics nomirror; unset mxtics; unset mytics; set grid lc '#cccccc'
        set format y '%g'; set key samplen 1.5; set multiplot layout {rows},{columns}\n{commands}unset multiplot\n"""
    path.write_text(subprocess.run(["gnuplot"], input=script, stdout=subprocess.PIPE, text=True, check=True).stdout)


def sweep(rows: list[Row], suite: str, layout: str, family: str) -> list[tuple[int, Row]]:
    ours = (row for row in rows if (row.suite, row.layout, split_case(row.case)[0]) == (suite, layout, family))
    return [(split_case(row.case)[1], row) for row in ours]


def transfers(rows: list[Row]) -> str:
    commands = SIZES + "set key bottom right; set xlabel 'Bytes'; set ylabel 'GB/s'\n"
    for layout in ("node", "net"):
        for family in ("put", "get"):
            points = sweep(rows, "features", layout, family)
            curves: dict[str, Curve] = {
                name: [(size, size / time) for size, row in points if (time := row.time(column or row.best_peer or ""))]
                for name, column in (("Ferrite", FERRITE), ("Best peer", None), ("Floor", FLOOR))
            }
            commands += panel(f"{family} on {layout}", curves)
    return commands


def collectives(rows: list[Row]) -> str:
    commands = SIZES + "set xlabel 'Bytes of a block'; set ylabel 'Lead'; set key top horizontal\n"
    commands += "set yrange [0.5:64]; set ytics (0.5, 1, 2, 4, 8, 16, 32); set xrange [6:5e7]\n"
    for layout in LAYOUTS:
        curves: dict[str, Curve] = {
            family: [(size, row.lead) for size, row in sweep(rows, "features", layout, family) if row.lead]
            for family in ("broadcast", "sum", "fcollect", "alltoall")
        }
        commands += panel(layout, curves, LEVEL)
    return commands


def kernels(rows: list[Row]) -> str:
    """A group of points for each kernel, with its sizes from left to right."""
    ours = [row for row in rows if row.suite == "kernels"]
    families = list(dict.fromkeys(split_case(row.case)[0] for row in ours))
    curves: dict[str, Curve] = {layout: [] for layout in LAYOUTS}
    for layout, curve in curves.items():
        for place, family in enumerate(families):
            points = sorted(sweep(ours, "kernels", layout, family), key=lambda point: point[0])
            middle = (len(points) - 1) / 2
            curve += [(place + (i - middle) / 4, row.lead) for i, (_, row) in enumerate(points) if row.lead]
            curve.append((place + 0.5, float("nan")))
    names = ", ".join(f"'{family}' {place}" for place, family in enumerate(families))
    commands = f"set logscale y; set ylabel 'Lead'; set key outside; set xtics ({names}); set grid noxtics\n"
    commands += (
        f"set xrange [-0.5:{len(families) - 0.5}]; set yrange [0.5:*]; set ytics (1, 3, 10, 30, 100, 300, 1000)\n"
    )
    return commands + panel("Kernels at three sizes, from small to large", curves, LEVEL)


def draw(rows: list[Row], folder: Path) -> None:
    render(folder / "transfers.svg", (2, 2), transfers(rows))
    render(folder / "collectives.svg", (2, 2), collectives(rows))
    render(folder / "kernels.svg", (1, 1), kernels(rows))
