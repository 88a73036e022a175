"""Figures as Markdown on standard output; progress on standard error."""

import math
import sys
from collections.abc import Iterable, Sequence


def progress(message: str) -> None:
    print(f"... {message}", file=sys.stderr, flush=True)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |", flush=True)


def p99(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(len(values) * 0.99) - 1]


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 0}f} ms"


def size(count: float) -> str:
    if count >= 1e6:
        return f"{count / 1e6:,.1f} MB"
    return f"{count / 1e3:.1f} kB" if count >= 1e3 else f"{count:.0f} B"


def ratio(figure: float, base: float) -> str:
    return f"{figure / base:.2f}x" if figure < 10 * base else f"{figure / base:,.1f}x"
