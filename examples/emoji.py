"""Unpacks the Twemoji pictures beside the tables of their names, for `caption`.

python examples/emoji.py captions/ emoji/

The first folder holds images.tar.gz, train.tsv, dev.tsv and test.tsv. It also writes shuffled-test.tsv, in which each
caption has another row's picture: what a model scores there, it knows without looking.
"""

import argparse
import random
import shutil
import tarfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    with tarfile.open(arguments.source / "images.tar.gz") as archive:
        archive.extractall(arguments.folder, filter="data")
    for name in "train.tsv", "dev.tsv", "test.tsv":
        shutil.copyfile(arguments.source / name, arguments.folder / name)

    header, *rows = (arguments.folder / "test.tsv").read_text(encoding="utf-8").splitlines()
    images, captions = zip(*(row.split("\t") for row in rows), strict=True)
    shuffled = random.Random(0).sample(images, len(images))
    lines = [header, *(f"{image}\t{caption}" for image, caption in zip(shuffled, captions, strict=True))]
    (arguments.folder / "shuffled-test.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
