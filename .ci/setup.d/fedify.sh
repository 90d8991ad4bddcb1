#!/usr/bin/env bash
# Installs Fedify into a private folder, for the ActivityPub tests. Where this cannot work it says so, and they skip.
folder=${ZOO_FEDIFY:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-fedify}
[ -e "$folder/ready" ] && exit 0
mkdir -p "$folder" &&
    timeout 300 npm install --prefix "$folder" --silent --no-audit --no-fund --ignore-scripts @fedify/fedify@1.5.9 &&
    touch "$folder/ready" ||
    echo "Fedify could not be installed here, so the ActivityPub interop tests will skip." >&2
