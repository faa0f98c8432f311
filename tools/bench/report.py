"""A run as Markdown tables and as a chart."""

import math
from collections.abc import Iterable
from html import escape

from session import Measurement, Verdict

LEFT, WIDTH, LINE = 130, 520, 16  # of the chart, in pixels
SHORTEST, DECADES = 0.001, 5  # its axis, from a millisecond


def table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(head)
    lines = [titles, ["---"] * len(titles), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def verdict_table(verdicts: list[Verdict]) -> str:
    def cells(v: Verdict) -> list[str]:
        target = f"{'≥' if v.at_least else '≤'} {number(v.target)}"
        return [v.row, v.case, number(v.figure), target, v.what, "yes" if v.holds else "**no**"]

    return table(["Row", "Case", "Figure", "Target", "Unit", "Holds"], map(cells, verdicts))


def measurement_table(measurements: list[Measurement]) -> str:
    def cells(m: Measurement) -> list[str]:
        right = {None: "", True: "right", False: "**wrong**"}[m.right]
        seconds = "" if m.problem else number(m.seconds)
        figures = [seconds, *map(number, (m.own_seconds, m.mib, m.nodes, m.load))]
        return [m.model, m.work, m.tool, *figures, m.problem.replace("|", "/") or right]

    head = ["Model", "Work", "Tool", "Seconds", "Without imports", "MiB", "Nodes", "Load", "Result"]
    return table(head, map(cells, measurements))


def x_of(seconds: float) -> float:
    return LEFT + WIDTH * max(0, math.log10(seconds / SHORTEST)) / DECADES


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(m: Measurement, y: int) -> str:
    label = text(LEFT - 6, y, m.tool, 'text-anchor="end"')
    if m.problem and not m.timed_out:
        return label + text(LEFT + 4, y, "failed")
    colour = {"onnxopt": "#0969da", "cp": "#c8d1da"}.get(m.tool, "#7d8791")
    end = x_of(m.seconds)
    box = f'<rect x="{LEFT}" y="{y - 10}" width="{end - LEFT:.0f}" height="12" fill="{colour}"/>'
    note = m.problem or f"{number(m.seconds)} s" + (", wrong" if m.right is False else "")
    return label + box + text(end + 4, y, note)


def chart(measurements: list[Measurement]) -> str:
    """The latest time of each tool, for the models that a peer simplified."""
    shown = [m for m in measurements if m.work in ("simplify", "copy")]
    parts, y = [], 40
    for model in dict.fromkeys(m.model for m in shown if m.tool not in ("onnxopt", "cp")):
        y += LINE + 8
        parts.append(text(8, y, model, 'font-weight="bold"'))
        for measured in {m.tool: m for m in shown if m.model == model}.values():
            y += LINE
            parts.append(bar(measured, y))
    grid = []
    for seconds in (SHORTEST * 10**power for power in range(DECADES + 1)):
        grid.append(f'<path d="M{x_of(seconds):.0f} 46V{y + 6}" stroke="#e4e8ec"/>')
        grid.append(text(x_of(seconds), 42, f"{seconds:g} s", 'text-anchor="middle"'))
    size = f'width="{LEFT + WIDTH + 70}" height="{y + 14}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            f'font-size="11"><rect {size} fill="white"/>',
            text(
                8, 18, "Simplifying: whole-process time, on a logarithmic scale", 'font-size="14"'
            ),
            *grid,
            *parts,
            "</svg>\n",
        ]
    )
