#!/usr/bin/env bash
# Installs Atropos' API server into a virtual environment of its own, for the RL tests. The server needs only FastAPI,
# so the trainer's libraries that atroposlib declares are left out. Where this cannot work it says so, and they skip.
folder=${ZOO_ATROPOS:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-atropos}
[ -e "$folder/ready" ] && exit 0
install() { timeout 300 "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }
python3 -m venv "$folder" && install fastapi uvicorn && install --no-deps atroposlib==0.4.0 && touch "$folder/ready" ||
    echo "Atropos could not be installed here, so its test will skip." >&2
