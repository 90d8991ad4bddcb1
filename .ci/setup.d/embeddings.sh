#!/usr/bin/env bash
# Installs fastembed and a small model into a private folder, for the tests of search by meaning. Where this cannot
# work it says so, and they skip.
folder=${ZOO_EMBEDDINGS:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-embeddings}
[ -e "$folder/ready" ] && exit 0
download='import sys; from huggingface_hub import snapshot_download as get
get("Xenova/all-MiniLM-L6-v2", cache_dir=sys.argv[1], allow_patterns=["*.json", "onnx/model.onnx"])'
python3 -m venv "$folder" &&
    timeout 300 "$folder/bin/python" -m pip install --quiet --disable-pip-version-check fastembed &&
    timeout 600 "$folder/bin/python" -c "$download" "$folder/models" &&
    touch "$folder/ready" ||
    echo "fastembed or its model could not be installed here, so the tests of search by meaning will skip." >&2
