"""Line charts as SVG, with no plotting library."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

Lines = Mapping[str, Sequence[tuple[float, float]]]

_WIDTH, _HEIGHT, _MARGIN = 460, 260, 48
_LEAST_RANGE = (5.0, 0.1)  # of x and y, so that a chart with no points has axes
_COLOURS = ("#2563eb", "#d97706", "#059669")


def svg(charts: Mapping[str, Lines]) -> str:
    """Draw charts side by side, each under its title. Both axes start at zero, and x is the step."""
    size = f'viewBox="0 0 {_WIDTH * len(charts)} {_HEIGHT}" width="{_WIDTH * len(charts)}"'
    groups = (
        f'<g transform="translate({_WIDTH * number})">{"".join(_chart(title, lines))}</g>'
        for number, (title, lines) in enumerate(charts.items())
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(groups)}</svg>'
    )


def _ticks(largest: float) -> list[float]:
    """Choose up to five round steps from zero that reach `largest`."""
    power = 10 ** math.floor(math.log10(largest / 5))
    gap = next(power * factor for factor in (1, 2, 5, 10) if largest <= 5 * power * factor)
    return [gap * number for number in range(math.ceil(largest / gap) + 1)]


def _chart(title: str, lines: Lines) -> Iterator[str]:
    lines = {name: [point for point in line if math.isfinite(point[1])] for name, line in lines.items()}
    points = [_LEAST_RANGE, *(point for line in lines.values() for point in line)]
    x_ticks, y_ticks = (_ticks(max(values)) for values in zip(*points, strict=True))

    def at(x: float, y: float) -> tuple[float, float]:
        left, top = (
            x / x_ticks[-1] * (_WIDTH - 1.6 * _MARGIN),
            (1 - y / y_ticks[-1]) * (_HEIGHT - 2 * _MARGIN + 16),
        )
        return round(_MARGIN + left, 1), round(_MARGIN - 8 + top, 1)

    yield f'<text x="{_MARGIN}" y="22" font-size="13" font-weight="bold">{escape(title)}</text>'
    for tick in y_ticks:
        (left, y), (right, _) = at(0, tick), at(x_ticks[-1], tick)
        yield f'<path d="M{left} {y}H{right}" stroke="#e5e7eb"/>'
        yield f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{tick:g}</text>'
    for tick in x_ticks:
        x, y = at(tick, 0)
        yield f'<text x="{x}" y="{y + 16}" text-anchor="middle">{f"{tick:,.0f}" if tick else "step"}</text>'
    for number, (name, line) in enumerate(lines.items()):
        path = " ".join("{},{}".format(*at(*point)) for point in line)
        yield f'<polyline points="{path}" fill="none" stroke="{_COLOURS[number]}" stroke-width="1.5"/>'
        x = _WIDTH - 30 - 80 * (len(lines) - 1 - number)
        yield f'<text x="{x}" y="22" text-anchor="end" fill="{_COLOURS[number]}">{escape(name)}</text>'
