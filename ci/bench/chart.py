"""The benchmark's chart: each column's speed-up over the in-tree siw, as dots on a log scale."""

import math
from pathlib import Path
from xml.etree import ElementTree

from .stored import ROUTES, Results

# From Okabe and Ito's palette, which colour-blind readers can tell apart. The last is drawn on top.
COLOURS = {"tcp": "#999999", "rxe": "#e69f00", "siw-gso": "#009e73", "loom-siw": "#0072b2"}
LOWEST, HIGHEST = -4, 6  # powers of two; a dot beyond them is drawn at the edge
LEFT, TOP, PANEL, GAP, ROW = 120, 90, 360, 40, 18


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: object) -> None:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    ElementTree.SubElement(parent, tag, named).text = text or None


def _panel(
    svg: ElementTree.Element, results: Results, route: str, left: int, workloads: list[str]
) -> None:
    def place(power: float) -> float:
        clamped = min(max(power, LOWEST), HIGHEST)
        return round(left + PANEL * (clamped - LOWEST) / (HIGHEST - LOWEST), 1)

    bottom = TOP + ROW * len(workloads)
    _add(svg, "text", route, x=left + PANEL / 2, y=TOP - 20, text_anchor="middle", font_weight=700)
    for power in range(LOWEST, HIGHEST + 1):
        x = place(power)
        _add(svg, "path", d=f"M{x} {TOP - 10}V{bottom}", stroke="#ddd" if power else "#000")
        label = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        _add(svg, "text", label, x=x, y=bottom + 16, text_anchor="middle")
    for row in range(len(workloads)):
        _add(svg, "path", d=f"M{left} {TOP + ROW * row}h{PANEL}", stroke="#eee")
    for column, colour in COLOURS.items():
        for name, speedup in results.speedups("instructions", route, column, "siw").items():
            y = TOP + ROW * workloads.index(name)
            _add(svg, "circle", cx=place(math.log2(speedup)), cy=y, r=4.5, fill=colour)


def draw(results: Results, path: Path) -> bool:
    """Returns False if there is nothing to compare with."""
    names = (name for route in ROUTES for name in results.workloads("instructions", route, ["siw"]))
    workloads = list(dict.fromkeys(names))
    if not workloads:
        return False
    width, height = LEFT + len(ROUTES) * (PANEL + GAP), TOP + ROW * len(workloads) + 30
    svg = ElementTree.Element("svg", {"font-family": "sans-serif", "font-size": "12"})
    svg.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {height}"}
    _add(svg, "rect", width=width, height=height, fill="#fff")
    title = "Speed-up over the in-tree siw, in instructions"
    _add(svg, "text", title, x=LEFT, y=22, font_size=15, font_weight=700)
    measured = {key.column for key in results.samples if key.measure == "instructions"}
    legend = [(column, colour) for column, colour in COLOURS.items() if column in measured]
    for number, (column, colour) in enumerate(reversed(legend)):
        _add(svg, "circle", cx=LEFT + 5 + 90 * number, cy=42, r=4.5, fill=colour)
        _add(svg, "text", column, x=LEFT + 14 + 90 * number, y=46)
    for row, name in enumerate(workloads):
        _add(svg, "text", name, x=LEFT - 12, y=TOP + ROW * row + 4, text_anchor="end")
    for number, route in enumerate(ROUTES):
        _panel(svg, results, route, LEFT + number * (PANEL + GAP), workloads)
    ElementTree.indent(svg)
    path.write_text(ElementTree.tostring(svg, encoding="unicode") + "\n")
    return True
