#!/usr/bin/env python3
"""Draws docs/benchmarks.svg from the first table in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
LEFT, TOP, ROW, WIDTH, LONGEST_BAR = 170, 44, 26, 760, 430
# Bars are cut off here, so that one outlier does not flatten the rest.
LARGEST_DRAWN = 10.0


def ratios(page: str) -> list[tuple[str, str, float]]:
    """Each workload with its best peer and the ratio to it."""
    row = r"^\| `([\w-]+)` \|.*\| ([A-Za-z]+) [^|]*\| \*\*([\d.]+)x\*\* \|$"
    found = re.findall(row, page, flags=re.MULTILINE)
    return [(workload, peer, float(ratio)) for workload, peer, ratio in found]


def draw(rows: list[tuple[str, str, float]]) -> str:
    """A bar for each ratio, with a line where the best peer stands."""
    scale, bottom = LONGEST_BAR / LARGEST_DRAWN, TOP + ROW * len(rows)
    parts = [
        (f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#1f2328">'),
        '<rect width="100%" height="100%" fill="#fff"/>',
        ('<text x="16" y="26" font-size="15" font-weight="bold">'
        "Times better than the best peer, on one core</text>"),
    ]
    for number, (workload, peer, ratio) in enumerate(rows):
        top, length = TOP + ROW * number, min(ratio, LARGEST_DRAWN) * scale
        cut = " (bar cut short)" if ratio > LARGEST_DRAWN else ""
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 14}" text-anchor="end">{workload}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.0f}" height="19" fill="#2f6fde"/>',
            f'<text x="{LEFT + length + 8:.0f}" y="{top + 14}">{ratio:g}x {peer}</text>',
            (f'<text x="{LEFT + length - 8:.0f}" y="{top + 14}" text-anchor="end"'
            f' fill="#fff">{cut}</text>'),
        ]
    parity = f"{LEFT + scale:.0f}"
    parts += [
        f'<path d="M{parity} {TOP - 4}V{bottom}" stroke="#1f2328" stroke-dasharray="3"/>',
        f'<text x="{parity}" y="{bottom + 16}" text-anchor="middle">best peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    (DOCS / "benchmarks.svg").write_text(draw(ratios((DOCS / "benchmarks.md").read_text())))
