#!/usr/bin/env bash
# Unpacks Debian unstable's Guile Goblins and Hoot into a private folder, for the interop tests.
# The host's own packages are left alone. Where this cannot work it says so, and those tests skip.
set -uo pipefail
folder=${ZOO_GOBLINS:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-goblins}
[ -x "$folder/guile" ] && exit 0

unpack() (
    set -e
    mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v suite="$(. /etc/os-release && echo "$VERSION_CODENAME")" '$1 == suite { print $2; exit }')
    mkdir -p "$work"/{lists/partial,cache/archives/partial,parts,root}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >"$work/sources.list"
    : >"$work/status"
    apt=(timeout 300 apt-get -qq -o "Dir::Etc::sourcelist=$work/sources.list" -o "Dir::Etc::sourceparts=$work/parts"
        -o "Dir::State::lists=$work/lists" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work/cache"
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends guile-3.0 guile-goblins guile-hoot
    for archive in "$work"/cache/archives/*.deb; do
        dpkg-deb -x "$archive" "$work/root"
    done
    # Fibers looks for its extension at an absolute path, or else in $FIBERS_BUILD_DIR/.libs.
    ln -s extensions "$(echo "$work"/root/usr/lib/*/guile/3.0)/.libs"

    # Guile runs on unstable's own loader and libraries, so it needs neither root nor a chroot.
    cat >"$work/root/guile" <<'LAUNCHER'
#!/bin/sh
usr=$(dirname "$(readlink -f "$0")")/usr
lib=$(dirname "$(dirname "$(echo "$usr"/lib/*/guile/3.0)")")
export GUILE_SYSTEM_PATH="$usr/share/guile/3.0:$usr/share/guile/site/3.0"
export GUILE_SYSTEM_COMPILED_PATH="$lib/guile/3.0/ccache:$lib/guile/3.0/site-ccache"
export GUILE_EXTENSIONS_PATH="$lib/guile/3.0/extensions:$lib" GUILE_INSTALL_LOCALE=0
export FIBERS_BUILD_DIR="$lib/guile/3.0"
exec "$lib"/ld-linux*.so.? --library-path "$lib" "$usr/bin/guile-3.0" "$@"
LAUNCHER
    chmod +x "$work/root/guile"
    "$work/root/guile" --no-auto-compile -c '(use-modules (goblins) (goblins ocapn captp))'
    mv -T "$work/root" "$folder"
)

mkdir -p "$(dirname "$folder")" && work=$(mktemp -d "$folder.XXXXXX") || exit 0
trap 'rm -rf "$work"' EXIT
unpack
[ -x "$folder/guile" ] || echo "Goblins could not be installed here, so its interop tests will skip." >&2
