"""Room for nodes, edges and labels, in pixels. Points and sizes are complex numbers, x + yi."""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple


class Box(NamedTuple):
    centre: complex
    size: complex

    def overlaps(self, other: "Box", gap: float = 0) -> bool:
        apart, room = self.centre - other.centre, (self.size + other.size) / 2
        return abs(apart.real) < room.real + gap and abs(apart.imag) < room.imag + gap

    def border(self, towards: complex) -> complex:
        """The point just outside the box on the way to another."""
        way = towards - self.centre or 1
        reach = max(abs(way.real) / (self.size.real + 5), abs(way.imag) / (self.size.imag + 5))
        return self.centre + way / (2 * reach)


class Curve(NamedTuple):
    start: complex
    control: complex
    end: complex

    def at(self, t: float) -> complex:
        return (1 - t) ** 2 * self.start + 2 * t * (1 - t) * self.control + t**2 * self.end


def arrange(
    places: list, sizes: list[complex], pairs: list[tuple[int, int]], labels: list[complex]
) -> tuple[list[Box], list[Curve], list[Box]]:
    """Boxes of nodes, curves of edges and boxes of labels, spread until nothing is covered."""
    spans = [
        (sizes[a] + sizes[b]) / 2
        + label
        + ((50 if len(pairs) > 3 else 76) + 38j if label else 18 + 18j)
        for (a, b), label in zip(pairs, labels, strict=True)
    ] or [0j]
    mean = sum(spans) / len(spans)
    unit = complex(0.7 * mean.real + 0.3 * max(span.real for span in spans), mean.imag)
    tries = []
    for across, down in [(1, 1), (1, 1.3), (1, 1.7), (1.15, 1.4), (1.15, 2.1), (1.4, 2.1)]:
        centres = [complex(x * across * unit.real, y * down * unit.imag) for x, y in places]
        boxes = list(map(Box, centres, sizes))
        curves = _curves(boxes, pairs, labels)
        clashes = 3 * sum(one.overlaps(other, 6) for one, other in combinations(boxes, 2))
        spots: list[Box] = []
        for curve, size in zip(curves, labels, strict=True):
            options = [Box(curve.at(t), size) for t in (0.5, 0.4, 0.6, 0.3, 0.7)]
            best = options[0]
            if size:
                for best in [*options, options[0]]:
                    covered = sum(best.overlaps(box, 9) for box in boxes)
                    covered += sum(best.overlaps(spot, 1) for spot in spots if spot.size)
                    if not covered:
                        break
                clashes += covered
            spots.append(best)
        width = max((c.real for c in centres), default=0) - min(
            (c.real for c in centres), default=0
        )
        tries.append((clashes + width / 200, (boxes, curves, spots)))
        if not clashes:
            break
    return min(tries, key=lambda attempt: attempt[0])[1]


def _curves(boxes: list[Box], pairs: list[tuple[int, int]], labels: list[complex]) -> list[Curve]:
    """Edges between the same two nodes fan out, and an edge bends round a node in its way."""
    parallel = defaultdict(list)
    for i, pair in enumerate(pairs):
        parallel[min(pair), max(pair)].append(i)
    curves = {}
    for (a, b), members in parallel.items():
        one, other = boxes[a], boxes[b]
        way = other.centre - one.centre
        normal = 1j * way / abs(way) if way else -1j
        step = 12 + max(
            abs(normal.real) * labels[i].real + abs(normal.imag) * labels[i].imag for i in members
        )
        for rank, i in enumerate(members):
            if a == b:
                top = one.centre - 0.5j * one.size.imag
                curves[i] = Curve(top - 10, top - 2j * (30 + rank * step), top + 10)
                continue
            start, end = (one, other) if pairs[i][0] == a else (other, one)
            others = [box for box in boxes if box is not one and box is not other]
            for detour in (0, 26, -26, 48, -48, 0):
                bend = (rank - (len(members) - 1) / 2) * step + detour
                control = one.centre + way / 2 + 2 * bend * normal
                curves[i] = Curve(start.border(control), control, end.border(control))
                points = [Box(curves[i].at(t / 8), 0) for t in range(1, 8)]
                if len(members) > 1 or not any(b.overlaps(p) for b in others for p in points):
                    break
    return [curves[i] for i in range(len(pairs))]
