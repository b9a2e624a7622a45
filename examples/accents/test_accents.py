import random

from plait.testing import TaskContract

WORDS = ["le", "café", "où", "est", "très", "belle", "fenêtre", "déjà", "une", "leçon"]


class TestAccents(TaskContract):
    task = "accents"
    small = {"hidden_size": 16, "batch_size": 4}  # noqa: RUF012
    measure, floor = "lines", 90

    @staticmethod
    def write(folder):
        choose = random.Random(0)
        for name, count in ("train", 200), ("dev", 30):
            lines = (" ".join(choose.choices(WORDS, k=4)) for _ in range(count))
            (folder / name).write_text("\n".join(lines), encoding="utf-8")
        (folder / "inputs").write_text("le cafe\n\nune lecon\n")
        return {name: folder / name for name in ("train", "dev", "inputs")}
