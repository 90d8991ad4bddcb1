"""Search by meaning, with the real fastembed and a real model in their sandbox."""

import os
import sys
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from bridges.host.sandboxes import Mount
from bridges.memory.store import Memories
from prime.sandbox.programs import Programs
from tests.support.confinement import in_memory, is_offline, sees
from tests.support.meaning import running
from tests.support.zoo import is_gone, until
from zoolib.errors import ZooError

CACHES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("ZOO_EMBEDDINGS") or CACHES / "zoo-embeddings")
PACKAGES = FOLDER / f"lib/python3.{sys.version_info.minor}/site-packages"
MODEL = "Xenova/all-MiniLM-L6-v2"

needs_model = pytest.mark.skipif(
    not ((FOLDER / "ready").exists() and PACKAGES.exists()),
    reason="fastembed is not installed; `bash .ci/setup.d/embeddings.sh` installs a private copy",
)


class WithFastembed(Programs):
    def __init__(self):
        super().__init__()
        self.started = []

    def start(self, program):
        self.started.append(program)
        mounts, path = [*program.mounts, Mount(PACKAGES, str(PACKAGES))], {"PYTHONPATH": str(PACKAGES)}
        return super().start(replace(program, mounts=mounts, environment=program.environment | path))


@needs_model
def test_the_model_runs_with_no_secret_file_or_network_and_its_death_leaves_the_words(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token := "hf_" + "canary" * 5)
    sandboxes = WithFastembed()
    with closing(Memories(tmp_path)) as memories, running(MODEL, FOLDER / "models", sandboxes) as meaning:

        def found(query):
            return [passage["text"] for passage in memories.search(query, 1)]

        memories.save("pet", cat := "The cat sleeps on the sofa.")
        assert found("kitten napping") == []
        memories.meaning = meaning
        assert found("kitten napping") == [cat]
        memories.save("money", bill := "The invoice is due on Friday.")
        assert found("payment deadline") == [bill]

        living = [p for p in psutil.Process().children(True) if not is_gone(p)]
        (embedder,) = [p for p in living if "bridges.learning.embedder" in p.cmdline()]
        assert len(sandboxes.started) == 1 and is_offline(embedder) and not sees(embedder, tmp_path)
        with pytest.raises(OSError, match="Read-only"):
            Path(f"/proc/{embedder.pid}/root{FOLDER}/models/planted").touch()
        assert in_memory(embedder, [token, MODEL]) == {MODEL}

        embedder.kill()
        assert (found("invoice"), found("kitten napping")) == ([bill], [])
        until(lambda: not meaning.is_ready)


@needs_model
def test_only_a_download_has_the_network_and_it_gets_no_token(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_canary")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    sandboxes = WithFastembed()
    with (
        pytest.raises(ZooError, match="nobody/nothing cannot be loaded"),
        running("nobody/nothing", tmp_path, sandboxes),
    ):
        pass
    assert [(each.network, each.mounts[0].writable) for each in sandboxes.started] == [(False, False), (True, True)]
    assert "hf_canary" not in str(sandboxes.started)


@pytest.mark.skipif(find_spec("fastembed") is not None, reason="fastembed is installed")
def test_without_fastembed_an_alert_names_the_fix_until_the_setting_is_gone(zoo):
    with zoo.configured({"learning.embeddings": MODEL}):
        until(lambda: "embeddings" in zoo.alerts())
        assert "words alone: fastembed is not installed; run" in str(zoo.alerts()["embeddings"])
    assert "embeddings" not in zoo.alerts()
