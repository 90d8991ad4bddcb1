"""Builds the console's vat, and serves the page. Neither holds a secret: the sturdyref is in the URL's fragment."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from bridges.host.paths import Home
from zoolib.errors import ZooError

SOURCE = Path(__file__).parent
BUILT = ("reflect.js", "reflect.wasm", "wtf8.wasm", "vat.wasm")
_WRITTEN = ("index.html", "console.css", "console.js", "vat.js")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".wasm": "application/wasm"}
_POLICY = (
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; connect-src 'self' ws: wss:; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def built_folder(home: Home) -> Path:
    return home.root / "console"


def is_built(home: Home) -> bool:
    return all((built_folder(home) / name).is_file() for name in BUILT)


def find_guile() -> str | None:
    """Find Guile: the private copy that `.ci/setup.d/goblins.sh` unpacks, or else the system's."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    private = Path(os.environ.get("ZOO_GOBLINS") or caches / "zoo-goblins") / "guile"
    return shutil.which(private) or shutil.which("guile")


def build(guile: str, folder: Path) -> None:
    """Compile the vat into `folder`. A build that fails leaves the last one in place."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [guile, "--no-auto-compile", str(SOURCE / "build.scm"), str(SOURCE / "vat.scm"), scratch]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode or not all(Path(scratch, name).is_file() for name in BUILT):
            why = (done.stderr.strip().splitlines() or ["it gave no reason"])[-1][:200]
            raise ZooError(f"{guile} could not build the console: {why}. It needs Goblins 0.18 and Hoot 0.9.")
        for name in BUILT:
            Path(scratch, name).replace(folder / name)


def page(home: Home, untrusted_path: str) -> tuple[dict[str, str], bytes] | None:
    """Return the headers and body for a path. Only its last step counts, so a proxy may put the console anywhere."""
    name = untrusted_path.partition("?")[0].rpartition("/")[2] or "index.html"
    if name not in (*BUILT, *_WRITTEN) or not is_built(home):
        return None
    path = (built_folder(home) if name in BUILT else SOURCE) / name
    headers = {"Content-Type": _TYPES[path.suffix], "Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return headers | {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}, path.read_bytes()


def address(websocket_url: str, sturdyref: str) -> str:
    parts = urlsplit(websocket_url)
    return f"{parts.scheme.replace('ws', 'http')}://{parts.netloc}{parts.path.rstrip('/')}/#{sturdyref}"
