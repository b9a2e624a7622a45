"""Turns the Free Spoken Digit Dataset into tables for `transcribe`.

python examples/spoken_digits.py recordings.tar.gz digits/

It writes train.tsv and test.tsv, with one digit a row; takes 0 to 4 are the test set. In joined-train.tsv and
joined-test.tsv, each row is two to five recordings of that set, by any speakers, with no pause between them.
"""

import argparse
import tarfile
from pathlib import Path

import numpy as np
import soundfile

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def write_table(path: Path, rows: list[tuple[str, str]]) -> None:
    path.write_text("".join(f"{file}\t{text}\n" for file, text in [("audio", "text"), *rows]), encoding="utf-8")


def joined(folder: Path, split: str, rows: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """As many new recordings as there are rows."""
    random, made = np.random.default_rng(0), []
    (folder / "joined").mkdir(exist_ok=True)
    for number in range(len(rows)):
        files, words = zip(*(rows[i] for i in random.integers(len(rows), size=random.integers(2, 6))), strict=True)
        sounds, rates = zip(*(soundfile.read(folder / file, dtype="int16") for file in files), strict=True)
        soundfile.write(folder / (name := f"joined/{split}-{number}.wav"), np.concatenate(sounds), rates[0])
        made.append((name, " ".join(words)))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    with tarfile.open(arguments.archive) as archive:
        archive.extractall(arguments.folder, filter="data")
    splits: dict[str, list[tuple[str, str]]] = {"train": [], "test": []}
    for path in sorted(arguments.folder.glob("**/recordings/*.wav")):
        digit, _, take = path.stem.split("_")
        name = path.relative_to(arguments.folder).as_posix()
        splits["test" if int(take) < 5 else "train"].append((name, WORDS[int(digit)]))
    for split, rows in splits.items():
        write_table(arguments.folder / f"{split}.tsv", rows)
        write_table(arguments.folder / f"joined-{split}.tsv", joined(arguments.folder, split, rows))


if __name__ == "__main__":
    main()
