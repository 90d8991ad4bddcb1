#!/bin/sh
# Installs this checkout for one user, under ~/.local, which a qube keeps across boots.
set -eu
source=$(CDPATH='' cd -- "$(dirname -- "$0")/../.." && pwd)
venv=$HOME/.local/share/zoo/venv

# Hermes needs Python 3.11 to 3.13, and Fedora's python3 is newer.
find_python() {
    for python in python3.13 python3.12 python3.11 python3; do
        "$python" -c 'import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && return
    done
    return 1
}

if [ ! -f "$source/pyproject.toml" ]; then
    echo "install.sh: run the copy in a checkout of the Zoo." >&2
    exit 2
elif "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    echo "install.sh: upgrading $venv" >&2
elif find_python; then
    "$python" -m venv --clear "$venv"
elif command -v uv >/dev/null; then
    uv venv --quiet --clear --seed --python 3.13 "$venv"
else
    echo "install.sh: no Python 3.11 to 3.13 is here. In the template, run \`sudo dnf install python3.13\`" \
        "or \`sudo apt install python3-venv\`; then shut it down and restart this qube. Or install uv." >&2
    exit 2
fi

"$venv/bin/python" -m pip install --quiet -c "$source/constraints.txt" "$source"
mkdir -p "$HOME/.local/bin"
ln -sf "$venv/bin/zoo" "$HOME/.local/bin/zoo"
echo "Installed $HOME/.local/bin/zoo, on $("$venv/bin/python" --version)."
