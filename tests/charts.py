"""Draws docs/clients.svg and docs/latency.svg from the sweeps in a results.json.

Usage: python tests/charts.py RESULTS    (it needs matplotlib)
"""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
THROUGHPUT = "Thousand products a second"


def chart(runs: list[dict[str, Any]], x_label: str, y_label: str) -> Any:
    axes = Figure(figsize=(5.2, 3.3), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_title(f"BGV at N = 8192: {runs[0]['device_name']}", fontsize="medium")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    return axes


def save(axes: Any, name: str) -> None:
    axes.set_ylim(bottom=0)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        axes.figure.savefig(DOCS / name, metadata={"Date": None, "Creator": None})


def thousands(runs: list[dict[str, Any]]) -> list[float]:
    return [run["ops_per_second"] / 1000 for run in runs]


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    records = json.loads(Path(sys.argv[1]).read_bytes())
    sweeps = [run for run in records if run["part"] == "sweep" and "workload" in run]
    closed = [run for run in sweeps if "target_ops_per_second" not in run]
    paced = [run for run in sweeps if "target_ops_per_second" in run]
    if not (closed and paced):
        raise SystemExit(f"{sys.argv[1]} has no sweeps; make them with ./run sweep")

    axes = chart(closed, "Clients", THROUGHPUT)
    clients = [run["clients"] for run in closed]
    axes.semilogx(clients, thousands(closed), marker="o", base=2)
    axes.set_xticks(clients, map(str, clients))
    save(axes, "clients.svg")

    axes = chart(paced, THROUGHPUT, "Milliseconds for a request of 64")
    for field, label in [("p99_ms", "99th percentile"), ("p50_ms", "Median")]:
        axes.plot(thousands(paced), [run[field] for run in paced], marker="o", label=label)
    axes.set_xlim(left=0)
    axes.legend(frameon=False)
    save(axes, "latency.svg")


if __name__ == "__main__":
    main()
