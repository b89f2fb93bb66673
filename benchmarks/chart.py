"""Draw the manual's two charts as SVG."""

import math
from html import escape

from everyday import LENGTHS, chain_name
from programs.by_kind import ONE_CHAIN
from results import rounded

# Middle tones on no background can be read on light and dark pages alike.
INK, BLUE, GREY, ORANGE, GREEN = "#778089", "#2f81f7", "#9aa3ad", "#d9822b", "#3fa66a"
WIDTH, TOP = 760, 56
DASHED = f'stroke="{INK}" stroke-dasharray="3 3"'


def whole_programs(run):
    """Draw a bar for tco, a loop and the best peer on each whole program."""
    left, right, bar_height, gap = 270, 130, 15, 12
    programs = {result.name: _bars(result) for result in run.whole_programs()}
    longest = math.ceil(max(ratio for bars in programs.values() for _, _, ratio in bars))
    unit = (WIDTH - left - right) / longest
    parts, y = [], TOP
    for name, bars in programs.items():
        parts.append(_text(left - 10, y + 11, name.replace("`", ""), 'text-anchor="end" font-weight="bold"'))
        for label, colour, ratio in bars:
            width = ratio * unit
            parts.append(f'<rect x="{left}" y="{y}" width="{width:.1f}" height="{bar_height - 2}" fill="{colour}"/>')
            parts.append(_text(left + max(width, unit) + 6, y + 11, label))
            y += bar_height
        y += gap
    parts.append(f'<path d="M{left + unit:.1f} {TOP - 6}V{y - 8}" {DASHED}/>')
    return _svg("Time of whole programs: shorter is better", run, parts, y)


def _bars(result):
    """List the label, colour and length of each bar. Where no peer can be compared, a label says why."""
    peer = result.best_peer()
    bars = [
        (f"{rounded(result.ratio(name))} x  {name}", colour, result.ratio(name))
        for name, colour in [("tco", BLUE), ("loop", GREY), (peer, ORANGE)]
        if name
    ]
    return bars if peer else [*bars, (f"best peer: {result.why_no_peer()}", ORANGE, 0)]


def chain_costs(run):
    """Draw the cost of a chain against its length, with a line for each way to spell its calls."""
    left, right, bottom = 40, WIDTH - 150, 290
    lines = {
        spelling: [run.one("everyday", chain_name(spelling, length)).ratio() for length in LENGTHS]
        for spelling in ONE_CHAIN
    }
    highest = math.ceil(max(map(max, lines.values())))

    def x(length):
        return left + (right - left) * math.log(length / LENGTHS[0]) / math.log(LENGTHS[-1] / LENGTHS[0])

    def y(ratio):
        return bottom - (bottom - TOP) * ratio / highest

    parts = [_text((left + right) / 2, bottom + 38, "tail calls in the chain", 'text-anchor="middle"')]
    for ratio in range(highest + 1):
        style = DASHED if ratio == 1 else f'stroke="{INK}" stroke-opacity="0.25"'
        parts.append(f'<path d="M{left} {y(ratio):.1f}H{right}" {style}/>')
        parts.append(_text(left - 8, y(ratio) + 4, f"{ratio} x", 'text-anchor="end"'))
    for length in 3, 10, 30, 100, 300, 1000, 10_000:
        parts.append(_text(x(length), bottom + 18, f"{length:,}", 'text-anchor="middle"'))
    for row, ((spelling, ratios), colour) in enumerate(zip(lines.items(), [BLUE, ORANGE, GREEN], strict=True)):
        points = " ".join(f"{x(length):.1f},{y(ratio):.1f}" for length, ratio in zip(LENGTHS, ratios, strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(right + 16, TOP + 12 + 18 * row, spelling, f'fill="{colour}" font-weight="bold"'))
    return _svg("Time of one chain of nearly empty calls under @tco, by its length", run, parts, bottom + 46)


def _text(x, y, words, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _svg(title, run, parts, height):
    size = f'viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}"'
    heading = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" {style}>',
        f"<title>{title}</title>",
        _text(0, 16, title, 'font-size="15" font-weight="bold"'),
        _text(0, 35, f"{run.python}. The dashed line is the undecorated program, with a raised recursion limit."),
    ]
    return "\n".join([*heading, *parts, "</svg>\n"])
