#!/usr/bin/env bash
# Installs llama.cpp's server and a very small model into a private folder, for the tests that need a real model
# server. Where this cannot work it says so, and they skip.
folder=${ZOO_LLAMA:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-llama}
[ -e "$folder/installed" ] && exit 0
if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed, so the tests that need llama.cpp will skip." >&2
    exit 0
fi
converter=$(dirname "$0")/../../tests/support/smollm_gguf.py
work=$folder/converting
trap 'rm -rf "$work"' EXIT
mkdir -p "$folder" &&
    timeout 900 micromamba create --yes --quiet --prefix "$folder/server" --channel conda-forge 'llama.cpp=9222=cpu*' &&
    python3 -m venv "$work" &&
    timeout 300 "$work/bin/python" -m pip install --quiet --disable-pip-version-check gguf huggingface-hub safetensors &&
    timeout 900 "$work/bin/python" -P "$converter" "$folder" "$work/download" &&
    touch "$folder/installed" ||
    echo "llama.cpp or its model could not be installed here, so their tests will skip." >&2
