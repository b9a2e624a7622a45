"""Turns a file of CoNLL-SIGMORPHON 2017 (lemma, form, features) into a table for `translate --tokens characters`.

python examples/inflection.py german-train-high german-train.tsv
"""

import argparse
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("table", type=Path)
    arguments = parser.parse_args()

    rows = ["source\ttarget\n"]
    for line in filter(None, arguments.file.read_text(encoding="utf-8").splitlines()):
        lemma, form, features = line.split("\t")
        tags = "".join(f"<{feature}>" for feature in features.split(";"))
        rows.append(f"{tags}{lemma}\t{form}\n")
    arguments.table.write_text("".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
