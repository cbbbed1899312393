#!/usr/bin/env python3
"""Draws `ratchetd controller replay --summary --json`, from standard input, as an SVG."""

import json
import sys
from collections.abc import Iterator

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 640, 340, 60, 600, 20, 290


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def draw(points: dict[str, tuple[float, float]]) -> Iterator[str]:
    most_cost = 5 * (int(max(cost for cost, _ in points.values()) / 5) + 1)
    lowest = int(min(solved for _, solved in points.values()))
    highest = int(max(solved for _, solved in points.values())) + 1

    def across(cost: float) -> float:
        return LEFT + (RIGHT - LEFT) * cost / most_cost

    def up(solved: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (solved - lowest) / (highest - lowest)

    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    yield ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    for solved in range(lowest, highest + 1):
        yield f'<path d="M{LEFT} {up(solved):.0f}H{RIGHT}" stroke="#ddd"/>'
        yield text(LEFT - 6, up(solved) + 4, f"{solved}%", "end")
    for cost in range(0, most_cost + 1, 5):
        yield text(across(cost), BOTTOM + 18, f"{cost}%")
    yield text((LEFT + RIGHT) / 2, HEIGHT - 10, "cost, as a share of making every attempt")
    yield f'<g transform="rotate(-90)">{text(-(TOP + BOTTOM) / 2, 14, "solved")}</g>'
    for name, (x, y) in points.items():
        colour = "#c2410c" if name == "adaptive" else "#475569"
        yield f'<circle cx="{across(x):.0f}" cy="{up(y):.0f}" r="5" fill="{colour}"/>'
        yield text(across(x) + 9, up(y) + 4, name, "start")
    yield "</svg>"


if __name__ == "__main__":
    shares = {
        score["policy"]: (100 * score["cost"] / score["full_cost"], 100 * score["solved"] / score["cases"])
        for score in map(json.loads, sys.stdin)
    }
    print("\n".join(draw(shares)))
