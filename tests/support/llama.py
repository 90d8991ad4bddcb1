"""Runs a real llama-server on loopback: the copy and the model that `.ci/setup.d/llama.sh` installs."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("ZOO_LLAMA") or CACHE / "zoo-llama")
TEMPLATE = Path(__file__).with_name("llama_template.jinja")
MISSING = "llama.cpp is not installed; with micromamba, `bash .ci/setup.d/llama.sh` installs a private copy"


@dataclass
class Llama:
    root: str
    window: int
    log: Path
    model: str = "smollm2"

    @property
    def url(self):
        return f"{self.root}/v1"

    def grammar_errors(self):
        """This build answers 200 to tools from which it can build no grammar, so only its log tells."""
        return [line for line in self.log.read_text(errors="replace").splitlines() if "error parsing grammar" in line]


@contextmanager
def running(weights, window=4096):
    """Yields a `Llama` once the model is loaded. `weights` is "whole", or "thin", which is quick and says nonsense."""
    if not (FOLDER / "installed").exists():
        pytest.skip(MISSING)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [FOLDER / "server/bin/llama-server", "--model", FOLDER / f"{weights}.gguf", "--alias", Llama.model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window), "--parallel", "1"]
    command += ["--jinja", "--chat-template-file", TEMPLATE, "--temp", "0", "--threads", "1", "--offline"]
    with (
        tempfile.NamedTemporaryFile(prefix="llama-", suffix=".log") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            server = Llama(f"http://127.0.0.1:{port}", window, Path(log.name))
            while not _is_ready(server):
                assert process.poll() is None, server.log.read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


def _is_ready(server):
    with suppress(httpx.TransportError):
        return httpx.get(f"{server.root}/health", trust_env=False).is_success
    return False
