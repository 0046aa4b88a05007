"""Deliberately naive Tukey depth, in exact arithmetic."""

import itertools
from fractions import Fraction


def exact_depth(point, rows):
    """Try each line through the point and a row, tilted a little each way, on both its sides."""
    px, py = map(Fraction, point)
    offsets = [(Fraction(x) - px, Fraction(y) - py) for x, y in rows]
    least = len(offsets)
    for (a, b), side, tilt in itertools.product(set(offsets) - {(0, 0)}, (1, -1), (1, -1)):
        signs = ((side * (a * y - b * x), tilt * (a * x + b * y)) for x, y in offsets)
        least = min(least, sum(sign >= (0, 0) for sign in signs))
    return least


def deepest(rows):
    """The greatest depth, and the crossings of lines through the rows that have it."""
    points = {(Fraction(x), Fraction(y)) for x, y in rows}
    lines = list(itertools.combinations(points, 2))
    for ((ax, ay), (bx, by)), ((cx, cy), (dx, dy)) in itertools.combinations(lines, 2):
        cross = (bx - ax) * (dy - cy) - (by - ay) * (dx - cx)
        if cross:
            t = ((cx - ax) * (dy - cy) - (cy - ay) * (dx - cx)) / cross
            points.add((ax + t * (bx - ax), ay + t * (by - ay)))
    depths = {point: exact_depth(point, rows) for point in points}
    most = max(depths.values())
    return most, [point for point, depth in depths.items() if depth == most]
