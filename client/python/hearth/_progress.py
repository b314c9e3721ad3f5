"""Showing long work in a notebook, where the terminal's progress bar cannot be seen."""

import sys

_WIDTH = 24


def is_in_a_notebook() -> bool:
    return "ipykernel" in sys.modules


def show(work: str, done: int, total: int) -> None:
    """Redraws one line, and clears it once the work is done."""
    bar = "\N{FULL BLOCK}" * (_WIDTH * done // total)
    bar = bar.ljust(_WIDTH, "\N{LIGHT SHADE}")
    line = f"{work} {bar} {done / total:4.0%}"
    print(f"\r{line}" if done < total else f"\r{' ' * len(line)}\r", end="", flush=True)
