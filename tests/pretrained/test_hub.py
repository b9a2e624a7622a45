"""Names on the hub, against a server on this machine."""

import http.server
import threading

import pytest

import plait
from fixtures import decoders, encoders
from plait.pretrained._files import is_pretrained
from running import run


def test_the_hub_is_asked_once_and_its_failures_get_one_line(tmp_path):
    encoders.save("bert", tmp_path / "served/bert/main")
    decoders.save("gpt2", tmp_path / "served/gpt2/v1")
    (tmp_path / "served/gpt2/v1/generation_config.json").unlink()

    class Hub(http.server.BaseHTTPRequestHandler):
        """For gpt2 it is a mirror, whose 404 says nothing more."""

        def do_HEAD(self):
            *_, name, _, revision, file = self.path.split("/")
            path = tmp_path / "served" / name / revision / file
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 403 if name == "gated" else 404)
            code = {"bert": "EntryNotFound", "gated": "GatedRepo", "yak": "RepoNotFound"}.get(name)
            headers = {"X-Repo-Commit": "0" * 40, "ETag": f'"{path.stem}"'} if content or code else {}
            for key, value in (
                headers | {"Content-Length": len(content)} | ({"X-Error-Code": code} if code else {})
            ).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_GET = do_HEAD

    def command(words):
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path / "cache")}
        return run(
            tmp_path, words, b"a cat\n", **settings, HF_HOME=str(tmp_path), HF_HUB_OFFLINE="0", NO_PROXY="127.0.0.1"
        )

    (tmp_path / "data").write_text("a\tX\ncat\tY\n\n" * 3)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        trained, scored = (
            command("train tag data -o model --epochs 1 --encoder tiny/bert"),
            command("predict tiny/gpt2@v1"),
        )
        failures = {"no such model": command("info tiny/yak"), "is gated": command("info tiny/gated")}
        hub.shutdown()
    assert trained[0] == scored[0] == 0 and command("predict tiny/gpt2@v1") == (*scored[:2], "")
    assert float(scored[1].split()[0]) == pytest.approx(plait.load(tmp_path / "served/gpt2/v1").predict(["a cat"])[0])
    for cause, (status, _, message) in (failures | {"cannot be reached": command("info tiny/other")}).items():
        assert (status, message.count("\n")) == (2, 1) and cause in message


def test_only_what_can_be_no_file_is_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert all(map(is_pretrained, ["owner/name", "Qwen/Qwen2.5-0.5B", "owner/name@refs/pr/1", "timm/resnet18.a1_in1k"]))
    files = [
        "name",
        "runs",
        "runs/name",
        "./owner/name",
        "a/b/c",
        "owner/my.plait",
        "owner/five.arpa.gz",
        tmp_path / "a",
    ]
    assert not any(map(is_pretrained, files))
