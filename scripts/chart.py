"""Draws docs/images/speed.png from the first table of docs/performance.md."""

from itertools import dropwhile, takewhile
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
BARS = {"softmax": "#c8442a", "alpha": "#eb9a55", "gsplat": "#8b9bb0", "Pulsar": "#4a5568"}


def main() -> None:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    table = takewhile(lambda line: line.startswith("|"), dropwhile(lambda line: not line.startswith("|"), lines))
    header, _, *rows = [[cell.strip(" *") for cell in line.strip("|").split("|")] for line in table]

    figure, axes = plt.subplots(figsize=(9, 3.6), layout="constrained")
    for number, (name, color) in enumerate(BARS.items()):
        milliseconds = [float(row[header.index(name)]) for row in rows]
        places = [place + (number - 1.5) * 0.21 for place in range(len(rows))]
        axes.bar_label(axes.bar(places, milliseconds, 0.2, color=color, label=name), fontsize=6.5)
    axes.set_xticks(range(len(rows)), [row[0] for row in rows], fontsize=9)
    axes.set(yscale="log", ylim=(0.3, 200), ylabel="forward+backward, ms")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=2, frameon=False, loc="upper left")
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
