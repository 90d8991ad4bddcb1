#!/usr/bin/env bash
# Installs Endo's OCapN into a private folder, for the interop tests. Where this cannot work it says so, and they skip.
folder=${ZOO_ENDO:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-endo}
[ -e "$folder/node_modules/@endo/ocapn" ] && exit 0
mkdir -p "$folder" &&
    timeout 300 npm install --prefix "$folder" --silent --no-audit --no-fund --ignore-scripts @endo/ocapn@1.1.1 ||
    echo "@endo/ocapn could not be installed here, so the tests against Endo will skip." >&2
