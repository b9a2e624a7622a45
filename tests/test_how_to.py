"""The commands of the how-to pages run as they stand. A folder with a tiny model has the name of each on the hub."""

import csv
import json
import re
import subprocess
from pathlib import Path

import pandas as pd
import transformers

from fixtures import decoders, encoders, labelled, treebank
from running import PLAIT

PAGES = Path(__file__).parents[1] / "docs" / "how-to"


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", (PAGES / page).read_text(encoding="utf-8"), re.M | re.S))


def followed(page, folder):
    commands = re.sub(r"--minutes \d+", "--epochs 2 --set hidden_size=16", blocks(page, "sh"))
    script = f'plait() {{ "{PLAIT[0]}" -m plait "$@"; }}\n{commands}'
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_tickets(tmp_path):
    encoders.save("bert", tmp_path / "sentence-transformers/all-MiniLM-L6-v2")
    pd.DataFrame(labelled.remarks(90, 1), columns=["message", "team"]).to_excel(tmp_path / "tickets.xlsx", index=False)
    pd.DataFrame({"id": [7, 8], "message": ["soup; then bread", "a b"]}).to_excel(tmp_path / "new.xlsx", index=False)
    printed, found = followed("tickets.md", tmp_path), pd.read_excel(tmp_path / "sorted.xlsx")
    assert "accuracy" in printed and "charged=" in printed and len(pd.read_excel(tmp_path / "checked.xlsx")) == 90
    assert list(found) == ["id", "message", "prediction", "confidence"]
    assert found.prediction.isna().tolist() == (found.confidence < 0.7).tolist()


def test_annotate(tmp_path):
    tags = {"id2label": dict(enumerate(["O", "B-PER", "I-PER"]))}
    encoders.save("bert", tmp_path / "dslim/bert-base-NER", transformers.AutoModelForTokenClassification, config=tags)
    (tmp_path / "train.conllu").write_text(treebank.conllu(treebank.sentences(60, 1)), encoding="utf-8")
    (tmp_path / "texts").mkdir()
    for name in "a.txt", "b.txt":
        (tmp_path / "texts" / name).write_text("Ada sees\na cat.\n\nIt sleeps.\n")
    followed("annotate.md", tmp_path)
    lines = (tmp_path / "corpus.conllu").read_text().splitlines()
    assert [line for line in lines if "newdoc" in line] == ["# newdoc id = texts/a.txt", "# newdoc id = texts/b.txt"]
    assert all("NE=" in line for line in lines if re.match(r"\d+\t", line))
    files = [json.loads(line)["file"] for line in (tmp_path / "entities.jsonl").read_text().splitlines()]
    assert files == pd.read_csv(tmp_path / "entities.csv").file.tolist() == [f"texts/{own}.txt" for own in "aabb"]


def test_surprisal(tmp_path):
    decoders.save("gpt2", tmp_path / "openai-community/gpt2")
    decoders.save("gpt_neox", tmp_path / "EleutherAI/pythia-70m")
    (tmp_path / "stimuli.csv").write_text(blocks("surprisal.md", "csv"))
    followed("surprisal.md", tmp_path)
    for name in "surprisal.tsv", "pythia.tsv":
        rows = list(csv.DictReader((tmp_path / name).read_text().splitlines(), delimiter="\t"))
        last = [(row["item"], row["condition"], row["position"]) for row in rows if row["word"] == "fell."]
        assert last == [("1", "reduced", "7"), ("1", "full", "9")] and all(float(row["surprisal"]) > 0 for row in rows)
