"""Vocabularies from Hugging Face, through its own library, from a stand-in on this machine."""

import json
import threading
from functools import partial
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

import attnphase
from attnphase.study.inputs import hub

TABLE = np.random.default_rng(0).integers(-8, 8, (40, 12)).astype(np.float32)
WEIGHTS = "main/model.safetensors"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("/resolve/")[2]
        content = self.server.files.get(name)
        self.send_response(self.server.status or (404 if content is None else 200))
        self.send_header("X-Repo-Commit", sha1(name.partition("/")[0].encode()).hexdigest())
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", sha1(content or b"").hexdigest())
        self.send_header("Content-Length", len(content or b""))
        self.end_headers()
        return content or b""

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(b"" if self.server.cuts else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.status, server.cuts = {}, None, False
        here = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path / "hub"}
        download = partial(huggingface_hub.hf_hub_download, token=False, **here)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between its retries
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def train(model="a/b"):
    return attnphase.train(2, 0.3, "semantic", vocabulary=model)


@pytest.mark.parametrize(
    "name",
    [
        "transformer.wte",
        "backbone.embeddings",
        "text_model.embeddings.token_embedding",
        "transformer.word_embedding",
    ],
)
def test_the_table_is_found_by_its_name(server, name):
    others = {"embeddings.position_embedding.weight": TABLE[:5], "lm_head.weight": -TABLE}
    server.files[WEIGHTS] = save({f"{name}.weight": TABLE, **others})
    np.testing.assert_array_equal(hub.embeddings("a/b"), TABLE)


def test_a_tensor_and_a_revision_can_be_named(server):
    names = [f"{side}.embed_tokens.weight" for side in ("encoder", "decoder")]
    server.files[WEIGHTS] = save(dict(zip(names, [TABLE, -TABLE], strict=True)))
    server.files["v1.0/model.safetensors"] = save({names[0]: 2 * TABLE})
    with pytest.raises(attnphase.InputError, match=f"several tables.*a/b:TENSOR.*{names[0]}"):
        train()
    with pytest.raises(attnphase.InputError, match="has no tensor wte"):
        train("a/b:wte")
    np.testing.assert_array_equal(hub.embeddings(f"a/b:{names[0]}"), TABLE)
    np.testing.assert_array_equal(hub.embeddings("a/b@v1.0"), 2 * TABLE)
    assert train(f"a/b@v1.0:{names[0]}").row["dim"] == 12


def test_a_sharded_model_in_bfloat16_loads_again_offline(server, monkeypatch):
    shards = {"lm_head.weight": "other", "model.embed_tokens.weight": "part"}
    server.files[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": shards}).encode()
    server.files["main/part"] = save(
        {"model.embed_tokens.weight": TABLE.astype(ml_dtypes.bfloat16)}
    )
    for offline in (False, True):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", offline)
        np.testing.assert_array_equal(hub.embeddings("a/b"), TABLE)


def test_the_api_takes_the_table_that_the_workflow_fetched(server, tmp_path):
    (tmp_path / "results/vocabularies/a").mkdir(parents=True)
    np.save("results/vocabularies/a/b.npy", TABLE)
    assert train().train_loss == train("results/vocabularies/a/b.npy").train_loss


@pytest.mark.parametrize(
    "content, words",
    [
        (save({"wte.weight": TABLE.view(np.uint32), "wte.scales": TABLE}), "quantised.*U32"),
        (save({"wte.weight": TABLE, "wte.weight_scale": TABLE}), "quantised.*weight_scale"),
        (save({"wte.weight": TABLE.astype(ml_dtypes.float8_e4m3fn)}), "quantised.*F8"),
        (save({"wte.weight": np.nan * TABLE}), "NaN"),
        (save({"wte.weight": TABLE[0]}), "has the shape"),
        (save({"patches.weight": TABLE}), "no input embeddings.*patches.weight"),
        (b"junk", "SafetensorError"),
    ],
    ids=["packed", "scaled", "float8", "NaN", "a row", "unknown", "junk"],
)
def test_a_bad_table_is_refused_and_not_kept(server, tmp_path, content, words):
    server.files[WEIGHTS] = content
    with pytest.raises(attnphase.InputError, match=words):
        train()
    with pytest.raises(attnphase.InputError, match=words):
        attnphase.sweep("baseline", vocabulary="a/b")
    assert not list(tmp_path.glob("results/**/*.npy"))


@pytest.mark.parametrize(
    "model, fault, words",
    [
        ("a/b", {"status": 429}, "rate-limited"),
        ("a/b", {"cuts": True}, "without sending complete message"),
        ("a/b", {"files": {}}, "404"),
        ("me/a--b", {}, "--"),
    ],
)
def test_a_failed_download_gives_the_librarys_cause(server, model, fault, words):
    server.files[WEIGHTS] = save({"wte.weight": TABLE})
    vars(server).update(fault)
    with pytest.raises(attnphase.InputError, match=f"(?s)cannot be fetched.*{words}"):
        train(model)


@pytest.mark.parametrize("form", [".csv", ".npz"])
def test_a_file_of_another_format_is_named(server, tmp_path, form):
    (tmp_path / f"e{form}").touch()
    with pytest.raises(attnphase.InputError, match=f"it is a {form} file.*np.save"):
        train(f"e{form}")
