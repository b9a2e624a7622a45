"""Draw the README's chart from the table in measurements.md: `python docs/make_chart.py docs/pictures/speed.svg`."""

import sys
from pathlib import Path
from typing import NamedTuple

from plait import plots

# `cell-plain` is left out: it is the network of `cell`, written in another way.
NETWORKS = {
    "treelstm": "Tree-LSTM",
    "treelstm-online": "Tree-LSTM, one tree a step",
    "tagger": "BiLSTM tagger",
    "cell": "Your own recurrent cell",
    "stacklstm": "Stack-LSTM parser",
    "lm": "LSTM language model",
    "textcnn": "CNN over words",
    "mlp": "MLP",
    "cnn": "CNN over pictures",
}
PEERS = ["PyTorch", "JAX", "DyNet"]
HEADING = f"| Workload | plait | {' | '.join(PEERS)} | plait over the fastest peer |"


class Bar(NamedTuple):
    ratio: float
    network: str
    peer: str


def bar_of(row: str) -> Bar:
    """A row is such as ``| `mlp` | 98,834 (57) | 29,084 (317) | 59,907 (308) | | 1.7 |``."""
    workload, _, *cells, ratio = (cell.strip(" `") for cell in row.strip("|").split("|"))
    speeds = {peer: int(cell.split()[0].replace(",", "")) for peer, cell in zip(PEERS, cells, strict=True) if cell}
    return Bar(float(ratio), NETWORKS[workload], max(speeds, key=speeds.__getitem__))


def bars() -> list[Bar]:
    lines = Path(__file__).with_name("measurements.md").read_text(encoding="utf-8").splitlines()
    first = lines.index(HEADING) + 2
    rows = lines[first : lines.index("", first)]
    return sorted(bar_of(row) for row in rows if "`cell-plain`" not in row)


def chart() -> plots.Figure:
    ratios, networks, peers = zip(*bars(), strict=True)
    figure = plots.Figure((6.4, 3.0))
    figure.suptitle("Training on one core, beside the fastest peer for each network")
    axes = figure.add_subplot(xlabel="plait's examples a second, over that peer's", xlim=(0, 1.3 * ratios[-1]))
    labels = [f"{ratio:.1f}× {peer}" for ratio, peer in zip(ratios, peers, strict=True)]
    axes.bar_label(axes.barh(networks, ratios), labels, padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle=":")
    return figure


if __name__ == "__main__":
    chart().savefig(sys.argv[1])
