"""Formats results as Markdown tables, and plots the growth curves."""

from pathlib import Path

from benchmarks.harness import SERVICES, Row


def table(rows: list[Row]) -> str:
    """Return the rows as a Markdown table, with a column for each key that any row has."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [[name.replace("_", " ") for name in names], ["---"] * len(names)]
    lines += [[_cell(row.get(name, "")) for name in names] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 100):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def plot_growth(rows: list[Row], path: Path) -> None:
    """Plot the `growth` scenario's time per resource and peak memory against the tree's size."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    times, memory = figure.subplots(1, 2)
    sizes = [row["size"] for row in rows]
    for step in ("create", "update", "delete"):
        times.plot(sizes, [row[f"{step}_us_each"] for row in rows], marker="o", label=step)
    for kind in SERVICES:
        memory.plot(sizes, [row[f"{kind}_mib"] for row in rows], marker="o", label=kind)
    for axes, title in ((times, "Time for each resource (µs)"), (memory, "Peak memory (MiB)")):
        axes.set(title=title, xlabel="resources in the tree", xscale="log", ylim=(0, None))
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
