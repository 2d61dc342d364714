"""Labelled nodes and edges as SVG. Points are complex numbers, x + yi."""

import textwrap
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from kg2rules.report.geometry import Box, Curve, arrange
from kg2rules.report.layout import layout
from kg2rules.report.wording import visible

STYLE = files("kg2rules.report").joinpath("drawing.css").read_text(encoding="utf-8")

_LINE = 14  # pixels between lines of text
_WRAP = 20  # characters in a line


class Node(NamedTuple):
    """``kind`` is a CSS class: "", "end", "value" or "context"."""

    label: str
    kind: str = ""
    title: str = ""  # shown on hover
    badge: str = ""  # a small second label
    group: Hashable = None  # nodes of one group share a shaded region


class Edge(NamedTuple):
    """``kind`` holds CSS classes: "predicted", "rule", "path", "context", "undirected"."""

    source: Hashable
    label: str
    target: Hashable
    kind: str = ""
    title: str = ""
    mark: str = ""  # follows the label in brackets, and is never cut off


def render(
    nodes: Mapping[Hashable, Node], edges: Sequence[Edge], description: str, styled: bool = True
) -> str:
    """An ``<svg>`` element. The ends of an edge of kind "predicted" go left and right.

    Without ``styled``, the page must hold ``STYLE``.
    """
    ends = next(([e.source, e.target] for e in edges if e.kind == "predicted"), [])
    ids = {key: i for i, key in enumerate(dict.fromkeys([*ends, *nodes]))}
    pairs = [(ids[edge.source], ids[edge.target]) for edge in edges]
    links = frozenset((min(pair), max(pair)) for pair in pairs if pair[0] != pair[1])
    places = layout(len(ids), links, len(set(ends)) == 2).tolist() if ids else []
    ordered = [nodes[key] for key in ids]
    texts = [_lines(node.label) for node in ordered]
    labels = [_marked(_lines(edge.label), edge.mark) for edge in edges]
    sizes = [_node_size(lines, node) for lines, node in zip(texts, ordered, strict=True)]
    room = [_size(t, edge.kind == "predicted") for t, edge in zip(labels, edges, strict=True)]
    boxes, curves, spots = arrange(places, sizes, pairs, room)

    parts = list(_regions(ordered, boxes, pairs))
    for edge, curve in zip(edges, curves, strict=True):
        if "path" in edge.kind:
            parts.append(f'<path class="band" d="{_outline(curve)}"/>')
    parts += map(_edge, edges, curves)
    for edge, lines, spot in zip(edges, labels, spots, strict=True):
        if lines:
            text = _title(edge.title) + _text(lines, spot.centre)
            parts.append(f'<g class="label {edge.kind}">{_rectangle(spot, 4)}{text}</g>')
    parts += map(_node, ordered, texts, boxes)

    corners = [box.centre + side * box.size / 2 for box in boxes + spots for side in (-1, 1)]
    corners += [curve.at(0.5) for curve in curves] or [0]
    xs, ys = [c.real for c in corners], [c.imag for c in corners]
    width, height = max(xs) - min(xs) + 24, max(ys) - min(ys) + 24
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="kg2rules" role="img" '
        f'aria-label="{_escape(description)}" width="{width:.0f}" height="{height:.0f}" '
        f'style="--width:{width:.0f}px" '
        f'viewBox="{min(xs) - 12:.0f} {min(ys) - 12:.0f} {width:.0f} {height:.0f}">'
        f"{f'<style>{STYLE}</style>' if styled else ''}{''.join(parts)}</svg>"
    )


def _regions(nodes: list[Node], boxes: list[Box], pairs: list[tuple[int, int]]) -> Iterable[str]:
    for group in dict.fromkeys(node.group for node in nodes if node.group is not None):
        members = [i for i, node in enumerate(nodes) if node.group == group]
        inner = [(boxes[a].centre, boxes[b].centre) for a, b in pairs if {a, b} <= set(members)]
        lines = "".join(f"M{_xy(start)}L{_xy(end)}" for start, end in inner)
        pads = "".join(
            _rectangle(Box(boxes[i].centre, boxes[i].size + 16 + 16j), 20) for i in members
        )
        yield f'<g class="region"><path d="{lines}"/>{pads}</g>'


def _edge(edge: Edge, curve: Curve) -> str:
    head = ""
    if "undirected" not in edge.kind:
        way = curve.end - curve.at(0.9) or 1
        way, tip = way / abs(way), curve.end
        corners = [tip, tip + way * (-10 + 4.5j), tip + way * (-10 - 4.5j)]
        head = f'<polygon points="{" ".join(map(_xy, corners))}"/>'
        curve = curve._replace(end=tip - 8 * way)
    return f'<g class="edge {edge.kind}"><path d="{_outline(curve)}"/>{head}</g>'


def _node(node: Node, lines: list[str], box: Box) -> str:
    text = _text(lines, box.centre - (6j if node.badge else 0))
    if node.badge:
        text += _text([node.badge], box.centre + 1j * (box.size.imag / 2 - 11), ' class="badge"')
    shape = _rectangle(box, 3 if node.kind == "value" else min(14, box.size.imag / 2))
    return f'<g class="node {node.kind}">{_title(node.title)}{shape}{text}</g>'


def _lines(text: str) -> list[str]:
    """At most two lines. A long word keeps its end, where names tend to differ."""
    if len(text) <= _WRAP + 2:
        return [text] if text else []
    prefix, colon, local = text.partition(":")
    if " " not in text and colon and max(len(prefix), len(local)) <= _WRAP + 4:
        return [prefix + colon, local]
    if " " not in text and len(text) > 2 * _WRAP:
        text = "\u2026" + text[1 - 2 * _WRAP :]
    lines = textwrap.wrap(text[:200], _WRAP + 2)
    return lines if len(lines) < 3 else [lines[0], lines[1][:_WRAP] + "\u2026"]


def _marked(lines: list[str], mark: str) -> list[str]:
    return [*lines[:-1], " ".join([*lines[-1:], f"[{mark}]"])] if mark else lines


def _size(lines: list[str], bold: bool = False) -> complex:
    """An estimate, since the font is the viewer's."""

    def width(char: str) -> float:
        if char in "ijlrtf .,:/()'-":
            return 4.1
        if unicodedata.east_asian_width(char) in "WF" or char in "mwMW":
            return 11.5
        return 8.3 if char.isupper() else 7

    if not lines:
        return 0j
    widest = max(sum(map(width, line)) for line in lines)
    return complex(widest * (1.13 if bold else 1) + 6, _LINE * len(lines) + 2)


def _node_size(lines: list[str], node: Node) -> complex:
    badge = node.badge
    if not lines and not badge:
        return 14 + 14j
    size, small = _size(lines, node.kind == "end"), _size([badge] if badge else [])
    return complex(
        max(28, max(size.real, 0.9 * small.real) + 13), size.imag + 12 + 12 * bool(badge)
    )


def _text(lines: list[str], centre: complex, attributes: str = "") -> str:
    top = centre.imag + 4 - _LINE * (len(lines) - 1) / 2
    return "".join(
        f'<text x="{centre.real:.0f}" y="{top + _LINE * i:.0f}"{attributes}>{_escape(line)}</text>'
        for i, line in enumerate(lines)
    )


def _rectangle(box: Box, radius: float) -> str:
    corner = box.centre - box.size / 2
    return (
        f'<rect x="{corner.real:.0f}" y="{corner.imag:.0f}" width="{box.size.real:.0f}" '
        f'height="{box.size.imag:.0f}" rx="{radius:.0f}"/>'
    )


def _outline(curve: Curve) -> str:
    return f"M{_xy(curve.start)}Q{_xy(curve.control)} {_xy(curve.end)}"


def _title(text: str) -> str:
    return f"<title>{_escape(text)}</title>" if text else ""


def _xy(point: complex) -> str:
    return f"{point.real:.0f},{point.imag:.0f}"


def _escape(text: str) -> str:
    return escape(visible(text))
