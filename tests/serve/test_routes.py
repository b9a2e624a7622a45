"""The server answers as the commands do, and as OpenAI's client expects."""

import base64
import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import openapi_spec_validator
import pytest

import plait
from fixtures import labelled
from fixtures.serving import MODELS
from plait._serve.app import OPTIONS, application

TEXTS = ["The cat sees a dog. It sleeps.", "", "soup and 🙂 fog"]
INPUTS = {
    **dict.fromkeys(["parse", "tag", "classify", "lm", "translate", "vectors", "chat", "embedder"], TEXTS),
    "trees": ["(_ (_ a) (_ gem))"],
    "table": labelled.plants(3, 1),
    "answer": [["Who sees?", "The cat sees a dog."]],
    "handwriting": ["LT"],
    **dict.fromkeys(["image", "caption"], (MODELS / "bar0.png", MODELS / "bar1.png")),
    **dict.fromkeys(["transcribe", "whisper"], (MODELS / "tune.flac",)),
}
MESSAGES = [{"role": "user", "content": "the cat"}]


def encoded(content):
    return base64.b64encode(content).decode()


@pytest.fixture(scope="module")
def http(address):
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def client(address):
    with openai.OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client:
        yield client


def opened(served, name):
    return plait.load(path if (path := served / name).exists() else served / f"{name}.plait")


@pytest.mark.parametrize("name", INPUTS)
def test_predict_gives_the_objects_of_the_command(name, http, served):
    inputs = [encoded(own.read_bytes()) if hasattr(own, "read_bytes") else own for own in INPUTS[name]]
    expected = json.loads(json.dumps(opened(served, name).predict(list(INPUTS[name]), json=True)))
    assert http.post("/predict", json={"model": name, "inputs": inputs}).json() == {"answers": expected}
    assert len(expected) == len(inputs)


@pytest.mark.parametrize("name", INPUTS)
def test_no_input_of_any_shape_is_the_server_s_fault(name, http):
    odd = [None, 1.5, True, [], [[]], {}, {"a": []}, [1, 2], ["a", None], [{"a": 1}], "\0", " " * 3, "AAAA", "a" * 600]
    for inputs in [], *([own] for own in odd), ["a", {}], [{"text": "a"}, {}]:
        response = http.post("/predict", json={"model": name, "inputs": inputs})
        assert response.status_code == 400 or len(response.json().get("answers", "?" * 9)) == len(inputs), inputs


@pytest.mark.parametrize(
    "body, status, cause",
    [
        (b"{", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'{"inputs": ["\\ud800"]}', 400, "not JSON in UTF-8"),
        (b"[]", 400, "the field inputs"),
        (b'{"inputs": []}', 400, "several models are served"),
        (b'{"inputs": "a text", "model": "lm"}', 400, "must be a list"),
        (b'{"inputs": [], "model": "nobody/nothing"}', 404, "no model 'nobody/nothing' is served"),
        (b'{"inputs": ["a"], "model": "classify", "top": 0}', 400, "top must be"),
        (b'{"inputs": ["a"], "model": "parse", "beam": 2}', 400, "no option 'beam'"),
        (b'{"inputs": ["a"], "model": "chat", "labels": 2}', 400, "two or more different labels"),
        (b'{"inputs": [{"text": "a"}, {"txet": "a"}], "model": "classify"}', 400, "input 2 has other keys"),
        (b'{"inputs": ["(a"], "model": "trees"}', 400, "bracket"),
        (b'{"inputs": ["AAAA"], "model": "image"}', 400, "input 1: this is not a picture"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(body, status, cause, http):
    response = http.post("/predict", content=body)
    assert response.status_code == status and cause in response.json()["error"]["message"]


def test_a_request_names_no_file(http, served, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("rain\nsoup\n")
    picture = str(MODELS / "bar0.png")
    [answer] = http.post("/predict", json={"model": "tag", "inputs": [str(secret)]}).json()["answers"]
    assert answer["text"] == str(secret)
    for route, body in [
        ("/predict", {"model": "classify", "inputs": str(secret)}),
        ("/predict", {"model": "classify", "inputs": ["a"], "output": str(secret)}),
        ("/predict", {"model": "image", "inputs": [picture]}),
        ("/predict", {"model": "caption", "inputs": [{"file": picture}]}),
        ("/predict", {"model": "transcribe", "inputs": [], "lm": str(served / "lm.plait")}),
        ("/predict", {"model": str(MODELS / "lm-ngram-1.plait"), "inputs": ["a"]}),
        ("/table", {"model": "caption", "format": "csv", "file": encoded(f"file\n{picture}\n".encode())}),
        ("/table", {"model": "classify", "format": "csv/../x", "file": ""}),
    ]:
        assert http.post(route, json=body).status_code in (400, 404), body
    assert secret.read_text() == "rain\nsoup\n"


def test_requests_that_come_together_get_their_own_answers_and_a_bad_one_fails_alone(http, served):
    trees = [f"(_ (_ {word}) (_ gem){')' * bool(i % 7)}" for i, word in enumerate(["a", "no", "very", "dull"] * 16)]
    with ThreadPoolExecutor(32) as pool:
        responses = list(pool.map(lambda tree: http.post("/predict", json={"model": "trees", "inputs": [tree]}), trees))
    model = opened(served, "trees")
    for i, (tree, response) in enumerate(zip(trees, responses, strict=True)):
        assert response.json()["answers"] == model.predict([tree], json=True) if i % 7 else response.status_code == 400


def test_a_table_comes_back_with_its_answers(http, served):
    body = {"model": "classify", "format": "csv", "file": encoded(b"id;text\n007;rain\n8;soup\n")}
    found = http.post("/table", json=body).json()
    header, *rows = csv.reader(io.StringIO(base64.b64decode(found["file"]).decode()))
    assert (header, rows, 2) == (found["columns"], found["rows"], found["count"])
    assert [row[::2] for row in rows] == list(
        map(list, zip(["007", "8"], opened(served, "classify").predict(["rain", "soup"]), strict=True))
    )


def test_the_description_is_valid_and_has_every_route_and_option(http):
    openapi_spec_validator.validate(description := http.get("/openapi.json").json())
    routes = {route.path_format for route in application([], None).routes if "." not in route.path} - {"/"}
    assert description["paths"].keys() == routes and http.get("/health").json() == {"status": "ok"}
    assert description["components"]["schemas"]["Options"]["properties"].keys() == {"model", *OPTIONS}


def test_openai_s_client_lists_and_embeds(client, served):
    assert {model.id for model in client.models.list()} == set(INPUTS) and client.models.retrieve("tag").task == "tag"
    expected = opened(served, "embedder").embed(TEXTS)
    for form in {}, {"encoding_format": "float"}:
        found = client.embeddings.create(model="embedder", input=TEXTS, **form)
        assert np.array_equal([own.embedding for own in found.data], expected) and found.usage.prompt_tokens > 8
    with pytest.raises(openai.BadRequestError, match="gives no vectors"):
        client.embeddings.create(model="parse", input="a")


def test_openai_s_client_chats(client, served):
    def said(seed, **more):
        return client.chat.completions.create(model="chat", messages=MESSAGES, max_tokens=9, seed=seed, **more)

    model = opened(served, "chat")
    expected = [model.generate(MESSAGES, chat=True, max_length=9, seed=seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(said, range(8)))
    assert [reply.choices[0].message.content for reply in replies] == expected
    assert (replies[0].choices[0].finish_reason, replies[0].usage.completion_tokens) == ("length", 9)
    *chunks, last = said(0, stream=True, stream_options={"include_usage": True}, response_format={"type": "text"})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected[0] and len(chunks) > 4
    assert (chunks[-1].choices[0].finish_reason, last.usage) == ("length", replies[0].usage)
    [stopped] = said(0, stop=[stop := expected[0][5:10]]).choices
    assert (stopped.message.content, stopped.finish_reason) == (expected[0].partition(stop)[0], "stop")
    for wrong in {"n": 2}, {"temperature": -1, "stream": True}, {"response_format": {"type": "json_object"}}:
        with pytest.raises(openai.BadRequestError):
            said(0, **wrong)
    with pytest.raises(openai.BadRequestError, match="cannot chat"):
        client.chat.completions.create(model="lm", messages=MESSAGES)


def test_openai_s_client_transcribes(client, served, tmp_path):
    def heard(name, **more):
        return client.audio.transcriptions.create(model=name, file=MODELS / "tune.flac", **more)

    assert heard("transcribe", temperature=0.0).text == opened(served, "transcribe").predict([MODELS / "tune.flac"])[0]
    opened(served, "whisper").predict(MODELS / "tune.flac", output=tmp_path / "tune.srt", language="de")
    assert heard("whisper", response_format="srt", language="de") == (tmp_path / "tune.srt").read_text(encoding="utf-8")
    verbose = heard("whisper", response_format="verbose_json", timestamp_granularities=["word"])
    assert 0 <= verbose.words[0].start <= verbose.segments[-1].end <= verbose.duration
