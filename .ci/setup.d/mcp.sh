#!/usr/bin/env bash
# Installs MCP's reference server and uv into a private folder, for the MCP tests. Where this cannot work they skip.
folder=${ZOO_MCP:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-mcp}
[ -e "$folder/ready" ] && exit 0
mkdir -p "$folder" &&
    timeout 300 npm install --prefix "$folder" --silent --no-audit --no-fund --ignore-scripts @modelcontextprotocol/server-everything@2026.8.31 &&
    timeout 300 python3 -m pip install --quiet --no-deps --target "$folder/uv" uv==0.13.15 &&
    touch "$folder/ready" ||
    echo "MCP's reference server or uv could not be installed here, so their tests will skip." >&2
