"""Prediction reads a table as training did, and gives each row its own answer."""

import logging
import select
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plait
from fixtures import forked, labelled
from plait._cli.commands import printed_answers

MODELS = Path(__file__).parents[1] / "fixtures" / "models"
REVIEWS = pd.DataFrame(labelled.remarks(120, 1), columns=["review", "lang"])
RENTS = "Flaeche;Miete\n" + "".join(f"{area:,};{area * 2:,}\n".replace(",", ".") for area in range(500, 2_500, 25))


def released(name):
    return plait.load(MODELS / f"{name}-1.plait")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    REVIEWS.to_csv(path := tmp_path_factory.mktemp("reviews") / "train.csv", index=False)
    plait.train("classify", path, arch="linear", output=path.with_name("model"))
    return path.with_name("model")


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ("review\nrain\ngoal\n", ["weather", "sport"]),
        ('Review\nrain, and fog\n""\n"goal, goal"\n\n', ["weather", None, "sport"]),
        ("id,review,lang\n1,rain,\n,,\n\n2,goal,food\n,,\n", ["weather", None, None, "sport"]),
        ("My survey,\nreview,id\nrain,1\ngoal,2\n", ["weather", "sport"]),
        ('review\n"rain\ngoal; review; goal\n"rain,\nfog"\n', ["weather", "sport", "weather"]),
        ("My survey\n\nlang;review\nx;rain\ny;goal\n", ["weather", "sport"]),
        ('{"review": "rain"}\n{"review": null}\n{"review": "goal"}\n', ["weather", None, "sport"]),
    ],
)
def test_a_table_gets_an_answer_for_each_row_from_a_file_or_a_pipe(classifier, saved, tmp_path, text, answers):
    for name in "new.csv", "new.txt":
        assert plait.load(classifier).predict(saved(name, text)) == answers
    printed = "".join(f"{answer or ''}\n" for answer in answers)
    assert forked.output(tmp_path, ["predict", classifier], text.encode()) == (0, printed, [])


def test_a_data_frame_is_a_table_and_a_text_is_no_path(classifier):
    model, frame = plait.load(classifier), pd.DataFrame({"n": [1, 2, None], "review": ["rain", "goal", None]})
    assert model.predict(frame) == model.predict(frame.to_dict("records")) == ["weather", "sport", None]
    with pytest.raises(plait.InputError, match="this is one dict; put it in a list"):
        model.predict({"review": ["rain", "goal"]})
    with pytest.raises(plait.InputError, match=r"'my card is lost': No such file; .* pass it in a list"):
        model.predict("my card is lost")


def test_a_table_without_the_column_is_refused_with_its_columns(classifier, saved, tmp_path):
    for data in (
        saved("a.csv", "comment\nrain\n"),
        saved("a.jsonl", '{"comment": "a"}'),
        pd.DataFrame({"comment": ["a"]}),
    ):
        with pytest.raises(plait.InputError, match="there is no column 'review'; the columns are 'comment'"):
            plait.load(classifier).predict(data)
    status, output, [line] = forked.output(tmp_path, ["predict", classifier], b"id,comment\n1,rain\n2,goal\n")
    assert (status, output, "the columns are 'id', 'comment'" in line) == (2, "", True)


@pytest.mark.parametrize("header", ["What did you think of it?,Name", "Name,What you thought of it"])
def test_so_is_one_whose_names_are_sentences(classifier, saved, header):
    with pytest.raises(plait.InputError, match="there is no column 'review'; the columns are"):
        plait.load(classifier).predict(saved("a.csv", f"{header}\nrain,Ada\ngoal,Omar\n"))


def test_a_slow_pipe_is_read_as_a_quick_one(classifier, tmp_path):
    with forked.piped(tmp_path, ["predict", classifier]) as (process, writer, reader):
        writer.write(b"id,comment\n")
        assert not select.select([reader], [], [], 1)[0]
        writer.write(b"1,rain\n")
        assert reader.read() == b""
    assert process.exitcode == 2


@pytest.mark.parametrize(
    "text",
    [
        "rain\tweather\ngoal\tsport\n",
        "weather\train\nsport\tgoal\n",
        "17\train\n18\tgoal\n",
        "id\tremark\n17\train\n18\tgoal\n",
        "oh well, so much rain and fog\nat last, a goal for us\n",
        "__label__food , rain\n__label__food , goal\n",
    ],
)
def test_a_model_that_had_no_header_finds_the_texts_by_what_the_columns_hold(saved, text):
    model = plait.train("classify", saved("a.tsv", REVIEWS.to_csv(sep="\t", header=False, index=False)), arch="linear")
    assert model.predict(saved("new.csv", text)) == ["weather", "sport"]


def test_a_row_that_is_like_a_total_or_a_header_is_answered(saved):
    rows = [[condition, rooms, 20 * rooms, 100 * rooms] for condition in ("Good", "Average") for rooms in range(1, 9)]
    model = plait.train("table", rows, arch="linear", objective="regression", epochs=1)
    assert None not in (answers := model.predict(saved("a.csv", "Good,,\nGood,1,50\nGood,2,120\nAverage,3,61\n")))
    assert len(answers) == 4
    with pytest.raises(plait.InputError, match="holds no percentages, but here it has '50%'"):
        model.predict([["Good", 1, "50%"]])


def test_lines_with_commas_are_lines(classifier, saved):
    assert plait.load(classifier).predict(saved("a.txt", "rain, fog\ngoal, goal\n")) == ["weather", "sport"]
    assert len(plait.load(classifier).predict(saved("a.txt", "Review, then decide\ngood film, really\n"))) == 2
    assert len(plait.load(classifier).predict(saved("a.csv", "review\nrain\n"), input="lines")) == 2


def test_training_names_the_columns_that_it_read(caplog):
    caplog.set_level(logging.INFO, "plait")
    plait.train("classify", REVIEWS, arch="linear")
    assert "It takes each text from column 'review', and each label from column 'lang'." in caplog.text


@pytest.mark.parametrize(
    "labels", [[0, 1, 10], [True, False, False], [0.5, 1.0, 2.0], np.array([3, 1, 2]), ["1", "2", "x"]]
)
def test_labels_come_back_as_python_gave_them(labels, tmp_path):
    frame = pd.DataFrame({"x": ["rain", "goal", "soup"], "y": labels})
    for task, inputs in ("classify", frame.x), ("table", frame):
        choices = {"objective": "classification"} if task == "table" else {}
        plait.train(task, frame, arch="perceptron", label="y", **choices).save(tmp_path / "model")
        answers = plait.load(tmp_path / "model").predict(inputs)
        assert answers == frame.y.tolist() and list(map(type, answers)) == list(map(type, frame.y.tolist()))


def test_spellings_of_a_label_are_one_class_and_training_says_so(caplog):
    caplog.set_level(logging.INFO, "plait")
    labels = ["german", "German", "German", " German.", "1", "1", "1.0", "TRUE", "True", "True", "a", "A"]
    model = plait.train("classify", [(f"w{i}", label) for i, label in enumerate(labels)], arch="linear")
    assert list(model.predict(["w0"], probabilities=True)[0][1]) == ["1", "A", "German", "True", "a"]
    assert "'german' as 'German', 'German.' as 'German', '1.0' as '1', 'TRUE' as 'True'" in caplog.text
    assert model.evaluate([("w1", "GERMAN"), ("w4", 1.0), ("w8", True)])["accuracy"] == 100


def test_the_names_of_folders_are_exact(tmp_path):
    for name in "Dr", "Dr.":
        (tmp_path / name).mkdir()
        (tmp_path / name / "text").write_text(f"all {name}")
    assert plait.train("classify", tmp_path, arch="linear").evaluate(tmp_path)["support:Dr."] == 1


@pytest.mark.parametrize(
    ("model", "example", "label"),
    [
        ("classify-linear", ("rain", "Wetter"), "Wetter"),
        ("tag-crf", [("Mei", "B-person"), ("sees", "O")], "B-person"),
        ("trees-treelstm", "(S (DT a) (NN gem))", "DT"),
    ],
)
def test_labels_that_the_model_never_saw_are_named(model, example, label):
    with pytest.raises(plait.InputError, match=f"never saw any of the data's labels \\('{label}'"):
        released(model).evaluate([example])


def test_some_unseen_labels_are_counted(classifier, caplog):
    assert plait.load(classifier).evaluate([("rain", "weather"), ("rain", "Wetter")])["accuracy"] == 50
    assert "The model never saw 1 of the 2 labels ('Wetter')" in caplog.text


def test_a_model_remembers_its_decimal_mark(saved):
    model = plait.train("table", saved("rents.csv", RENTS), arch="linear", decimal="comma")
    for rows in "1.200\n", "1.200\n850\n", "1.200\n85,5\n":
        assert model.predict(saved("new.csv", f"Flaeche\n{rows}"))[0] == pytest.approx(2_400, rel=0.01)
    assert model.predict([{"Flaeche": 1.200}]) == model.predict(saved("new.csv", "Flaeche\n1.200"), decimal="point")
    assert model.predict(saved("new.tsv", "n\tFlaeche\n1\t1.200\n")) == pytest.approx([2_400], rel=0.01)
    with pytest.raises(plait.InputError, match=r"line 2: the point in '1.200' .* --decimal"):
        model.predict(saved("new.csv", "Flaeche\n1.200\n85.5\n"))


def test_percentages_need_their_sign_and_a_released_model_reads_them_as_it_did(saved):
    model = plait.train("table", saved("a.csv", "share,label\n10%,P\n90%,Q\n"), arch="perceptron")
    assert model.predict(saved("new.csv", "share\n15%\n0.85\n")) == ["P", "Q"]
    with pytest.raises(plait.InputError, match="holds percentages, but here it has '15'"):
        model.predict(saved("new.csv", "share\n15\n"))
    old, row = released("table-mlp"), {"height": 150, "width": 0.4, "soil": "clay"}
    assert old.predict([row | {"height": "150%"}], probabilities=True) == old.predict([row], probabilities=True)


def test_a_date_has_a_weekday():
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"day": days, "label": days.day_of_week > 4})
    model = plait.train("table", frame, arch="linear", epochs=60)
    assert model.predict([{"day": "27.12.2025"}, {"day": "2025-12-24"}, {"day": 46018}]) == [True, False, True]


def test_a_parser_reads_a_column_and_numbers_its_texts(saved):
    model, texts = released("parse-biaffine"), ["The cat sleeps.\n\nDogs bark.", None, "Mei sees Lin."]
    frame = pd.DataFrame({"id": [7, 8, 9], "text": texts})
    sentences = model.predict(frame.text)
    assert [(sentence.text_index, sentence.text) for sentence in sentences] == [
        (0, "The cat sleeps."),
        (0, "Dogs bark."),
        (2, "Mei sees Lin."),
    ]
    for data in frame, saved("a.csv", frame.to_csv()), saved("a.jsonl", frame.to_json(orient="records", lines=True)):
        assert model.predict(data) == sentences


def test_a_parser_blanks_the_old_enhanced_graph_and_takes_any_space_for_a_word(saved):
    text = "1\tcat\t_\t_\t_\t_\t0\troot\t0:root\tA=b\n2\t\u00a0\t_\tSPACE\t_\t_\t1\tdep\t1:dep\t_\n\n"
    [sentence] = released("parse-biaffine").predict(saved("any-name", text))
    assert [(word.form, word.deps, word.misc) for word in sentence] == [("cat", "_", "A=b"), ("\u00a0", "_", "_")]
    model = plait.train("parse", [text] * 3, epochs=1, hidden_size=4, embedding_size=4, spelling_size=4)
    assert model.evaluate([text], raw=True)["tokens"] == pytest.approx(200 / 3)


def test_a_language_model_scores_the_texts_of_a_table(saved):
    model, lines = released("lm-ngram"), ["the cat sleeps", "a dog"]
    path = saved("a.jsonl", "".join(f'{{"id": {i}, "text": "{line}"}}\n' for i, line in enumerate(lines)))
    assert model.evaluate(path) == model.evaluate(lines) and model.predict(path) == model.predict(lines)
    with pytest.raises(plait.InputError, match=r"the columns are 'id', 'body'; .* --text"):
        model.evaluate(saved("a.csv", "id,body\n1,the cat\n"))


@pytest.mark.parametrize("header", ["German\tEnglish\n", ""])
def test_a_translator_translates_only_its_column(saved, header):
    path = saved("a.tsv", header + "eins zwei\tone two\nzwei\ttwo\n")
    model = plait.train("translate", path, epochs=1, hidden_size=4, heads=1, layers=1)
    path = saved("new.txt", "German\tEnglish\neins zwei\tone two\nzwei\ttwo\n")
    assert [source for source, _ in model._task.answered(path, model._task.settings.for_call({}))] == [
        "eins zwei",
        "zwei",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "-DOCSTART- -X- O\n\n# sent_id = 1\nMei NNP O\n\u00a0 SP O\n\n-DOCSTART- -X- O\n\nsees VBZ O\n\n# end = 1\n",
        "#\tsource\t[2009]\n1\tMei\tO\tO\n2\t\u00a0\tO\tO\n\n#\tsource\t[2010]\n1\tsees\tO\tO\n\n",
        "Mei\n\u00a0\n\nsees\n\n",
    ],
    ids=["documents", "numbers", "tokens alone"],
)
def test_a_tagger_keeps_every_line_and_adds_a_column(saved, text):
    model = released("tag-crf")
    answers = model.predict(path := saved("a.txt", text))
    assert answers == model.predict([["Mei", "\u00a0"], "sees"]) == model.predict(["Mei \u00a0", ["sees"]])
    tags, lines = [tag for answer in answers for _, tag in answer], text.splitlines()
    for i, line in enumerate(lines):
        if line and line[0] not in "#-":
            lines[i] += (" " if " " in line else "\t") + tags.pop(0)
    assert "\n".join([*printed_answers(model, path, {}), ""]) == "\n".join([*lines, ""])
