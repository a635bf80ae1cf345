"""Hub histories, against a stand-in on loopback that follows huggingface_hub's documented API."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import torch

import interp
from interp import InterpError
from tests.helpers import randn

pytest.importorskip("huggingface_hub")
STATES = {step: {"w": randn(4, 4) + step / 1000} for step in (0, 1, 2, 4, 1000, 2000)}
COMMITS = {hashlib.sha1(b"%d" % step).hexdigest(): step for step in STATES}


@pytest.fixture
def downloads(monkeypatch):
    """The steps whose weights have been served."""
    served = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            parts = self.path.partition("?")[0].strip("/").split("/")
            commit = next((part for part in parts if part in COMMITS), "")
            weights = safetensors.torch.save(STATES[COMMITS[commit]]) if commit else b""
            if "me/tiny" not in self.path:
                return self.send_error(404)
            if parts[-1] == "refs":
                names = {f"step{step}": sha for sha, step in reversed(COMMITS.items())} | {
                    "main": "f" * 40
                }
                branches = [
                    {"name": n, "ref": f"refs/heads/{n}", "targetCommit": sha}
                    for n, sha in names.items()
                ]
                body = json.dumps({"branches": branches, "converts": [], "tags": []}).encode()
            elif "tree" in parts:
                files = ("README.md", "model.safetensors", "pytorch_model.bin")
                body = json.dumps(
                    [
                        {"type": "file", "path": f, "size": len(weights), "oid": commit}
                        for f in files
                    ]
                ).encode()
            else:
                assert parts[-1] == "model.safetensors"
                body = weights
                served.extend([COMMITS[commit]] * (self.command == "GET"))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            return self.command == "GET" and self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield served
        server.shutdown()


def test_revisions_are_listed_without_a_download_and_few_are_kept(downloads):
    history = interp.open_history("hf:me/tiny")
    assert (history.steps, history.name, downloads) == (list(STATES), "tiny", [])
    assert torch.equal(history.read("w"), torch.stack([state["w"] for state in STATES.values()]))
    folder = history._folder
    assert downloads == list(STATES) and len(list(folder.iterdir())) == 3
    del history
    assert not folder.exists()


def test_only_the_chosen_steps_are_downloaded_and_then_cached(cli, downloads):
    assert cli("analyze", "hf:me/tiny", "--steps", "0,4,2000").code == 0
    assert sorted(downloads) == [0, 4, 2000]
    results = interp.open_results("reports/tiny")
    assert results.attrs["source"] == "hf:me/tiny"
    assert results["weights/total_movement"].values.tolist() == pytest.approx(
        [0, 0.016, 8], rel=1e-4
    )
    assert cli("analyze", "hf:me/tiny", "--steps", "0,4,2000").code == 0
    assert downloads.count(4) == 1


@pytest.mark.parametrize("source", ["hf:me/other", "hf:", "hf:a/b/c"])
def test_an_unknown_repository_is_our_error(downloads, source):
    with pytest.raises(InterpError, match="hf:"):
        interp.open_history(source)
