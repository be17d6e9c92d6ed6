"""Where two convex bodies overlap, for the quick engine.

Each test gives `(points, normal, depth, first, second)`: how many contact points there are, the
direction from body a to body b, how deep they are, and the points.
"""

import math
from typing import Any

from segue.core.errors import needs_extra

with needs_extra("kinetix"):
    import numba

compiled: Any = numba.njit(cache=True, error_model="numpy", fastmath={"contract", "arcp"})
Overlap = tuple[int, complex, float, complex, complex]
APART: Overlap = (0, 0j, 0.0, 0j, 0j)
FACE_BIAS = 0.01
"""The face of a is used unless b's is better by this much, so that a contact does not flicker."""


@compiled
def size(z: complex) -> float:
    return math.sqrt(z.real * z.real + z.imag * z.imag)


@compiled
def unit(z: complex) -> complex:
    return z * (1 / size(z)) if z else z


@compiled
def cross(u: complex, v: complex) -> float:
    return u.real * v.imag - u.imag * v.real


@compiled
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@compiled
def circles(a: complex, a_radius: float, b: complex, b_radius: float) -> Overlap:
    depth, normal = a_radius + b_radius - size(b - a), unit(b - a)
    return (1, normal, depth, a + normal * a_radius, 0j) if depth > 0 else APART


@compiled
def circle_polygon(centre: complex, radius: float, corners: Any, sides: int) -> Overlap:
    inside, nearest, gap = True, 0j, math.inf
    for side in range(sides):
        start, edge = corners[side], corners[(side + 1) % sides] - corners[side]
        local = (centre - start) * unit(edge).conjugate()
        point = start + unit(edge) * clip(local.real, 0.0, size(edge))
        inside &= local.imag < 0  # corners run clockwise
        if size(point - centre) < gap:
            nearest, gap = point, size(point - centre)
    if inside:
        return 1, unit(centre - nearest), radius, nearest, 0j
    return (1, unit(nearest - centre), radius - gap, nearest, 0j) if gap <= radius else APART


@compiled
def _best_face(own: Any, sides: int, other: Any, count: int) -> Any:
    """The face of `own` that `other` clears most, and the two corners of `other` deepest in it."""
    best = (-math.inf, 0j, 0j, 0j, 0j)
    for side in range(sides):
        start, edge = own[side], own[(side + 1) % sides] - own[side]
        lowest, second, deepest, next_deepest = math.inf, math.inf, 0j, 0j
        for index in range(count):
            height = cross(edge, other[index] - start)
            if height < lowest:
                lowest, second, deepest, next_deepest = height, lowest, other[index], deepest
            elif height < second:
                second, next_deepest = height, other[index]
        if lowest >= 0:
            return 0.0, start, edge, deepest, next_deepest
        if lowest / size(edge) > best[0]:
            best = (lowest / size(edge), start, edge, deepest, next_deepest)
    return best


@compiled
def polygons(a: Any, a_sides: int, b: Any, b_sides: int) -> Overlap:
    """By separating axes. The deepest corners are slid along the face until they lie over it."""
    of_a = _best_face(a, a_sides, b, b_sides)
    if of_a[0] >= 0:
        return APART
    of_b = _best_face(b, b_sides, a, a_sides)
    if of_b[0] >= 0:
        return APART
    flipped = of_a[0] + FACE_BIAS < of_b[0]
    _, start, edge, deepest, next_deepest = of_b if flipped else of_a
    along = unit(edge)
    one, two = (deepest - start) * along.conjugate(), (next_deepest - start) * along.conjugate()
    return (
        2 if two.imag < 0 else 1,
        (-1j if flipped else 1j) * along,
        -max(of_a[0], of_b[0]),
        start + along * complex(clip(one.real, 0.0, size(edge)), one.imag),
        start + along * complex(clip(two.real, 0.0, size(edge)), two.imag),
    )
