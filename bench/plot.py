"""The sweep as an SVG picture: a panel for each test, with both axes logarithmic."""

import math
from html import escape

from plan import size_text

WIDTH, HEIGHT = 480, 380  # Of a panel.
LEFT, RIGHT, TOP, BOTTOM = 60, 20, 40, 70
COLOURS = ["#d55e00", "#56b4e9", "#0072b2", "#009e73"]  # Dapple's first.


def text(x, y, words, anchor="middle", more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def panel(rows, colours):
    values = [value for row in rows for value in row["medians"].values()]
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
    smallest, largest = math.log2(rows[0]["size"]), math.log2(rows[-1]["size"])

    def x(size):
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(size) - smallest) / max(largest - smallest, 1)

    def y(value):
        return TOP + (HEIGHT - TOP - BOTTOM) * (high - math.log10(value)) / (high - low)

    unit = rows[0]["unit"]
    title = f"Send latency, {unit}: lower is better" if unit == "µs" else f"Sends, {unit}: higher is better"
    yield text(WIDTH / 2, TOP / 2 + 4, title, more=' font-weight="bold"')
    for value in (10.0**power for power in range(low, high + 1)):
        yield f'<path d="M{LEFT} {y(value):.0f}H{WIDTH - RIGHT}" stroke="#ddd"/>'
        yield text(LEFT - 6, y(value) + 4, f"{value:,g}", "end")
    for size in (row["size"] for row in rows[::3]):
        yield f'<path d="M{x(size):.0f} {TOP}V{HEIGHT - BOTTOM}" stroke="#ddd"/>'
        yield text(x(size), HEIGHT - BOTTOM + 18, size_text(size))
    for name, colour in reversed(colours.items()):
        points = [f"{x(row['size']):.0f},{y(row['medians'][name]):.0f}" for row in rows if name in row["medians"]]
        yield f'<polyline points="{" ".join(points)}" fill="none" stroke="{colour}" stroke-width="2"/>'


def svg(rows):
    """From the rows of the sweep, as the JSON holds them."""
    tests = list(dict.fromkeys(row["test"] for row in rows))
    colours = dict(zip(dict.fromkeys(name for row in rows for name in row["medians"]), COLOURS))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH * len(tests)}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, test in enumerate(tests):
        lines = panel([row for row in rows if row["test"] == test], colours)
        parts += [f'<g transform="translate({place * WIDTH})">', *lines, "</g>"]
    for place, (name, colour) in enumerate(colours.items()):
        left = LEFT + 105 * place
        parts.append(f'<path d="M{left} {HEIGHT - 22}h20" stroke="{colour}" stroke-width="3"/>')
        parts.append(text(left + 25, HEIGHT - 18, name, "start"))
    return "\n".join([*parts, "</svg>\n"])
