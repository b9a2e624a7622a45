"""Draw the README's chart from the table in performance.md: `python docs/make_chart.py docs/pictures/speed.svg`."""

import re
import sys
from pathlib import Path

from plait import plots

NAMES = {
    "treelstm-online": "Tree-LSTM, one tree a step",
    "cell": "Your own recurrent cell",
    "tagger": "BiLSTM tagger",
    "stacklstm": "Stack-LSTM parser",
    "treelstm": "Tree-LSTM",
    "mlp": "MLP",
    "cnn": "CNN over pictures",
    "lm": "LSTM language model",
    "textcnn": "CNN over words",
}


def ratios() -> dict[str, float]:
    page = Path(__file__).with_name("performance.md").read_text(encoding="utf-8").replace(",", "")
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \(\d+\) \| (\d+) \(\d+\) \|.+\|$", page, re.MULTILINE)
    return {NAMES[name]: int(own) / int(peer) for name, own, peer in rows}


def chart() -> plots.Figure:
    names, gains = zip(*sorted(ratios().items(), key=lambda item: item[1]), strict=True)
    figure = plots.Figure((6.4, 2.8))
    figure.suptitle("Training on one core, beside PyTorch batched by hand")
    axes = figure.add_subplot(
        xlabel="plait's examples a second, over PyTorch's", ylabel="network", xlim=(0, 1.1 * gains[-1])
    )
    axes.bar_label(axes.barh(names, gains), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=1, linestyle=":")
    return figure


if __name__ == "__main__":
    chart().savefig(sys.argv[1])
