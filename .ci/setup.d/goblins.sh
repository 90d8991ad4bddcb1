#!/usr/bin/env bash
# Unpacks Debian unstable's Guile Goblins and Hoot into a private folder, and compiles the console's vat
# there. The host's own packages are left alone. Where this cannot work it says so, and the tests that need it skip.
set -uo pipefail
folder=${ZOO_GOBLINS:-${XDG_CACHE_HOME:-$HOME/.cache}/zoo-goblins}
console=$(cd "$(dirname "$0")/../../bridges/exports/console" && pwd)
built=$folder/console-$(cat "$console"/{build,vat}.scm | sha256sum | cut -c1-16)
[ -d "$built" ] && exit 0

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
hoot=$(echo "$usr"/share/guile-hoot/*)
export HOOT_STDLIB_PATH="$hoot/lib" HOOT_REFLECT_JS_DIR="$hoot/reflect-js" HOOT_REFLECT_WASM_DIR="$hoot/reflect-wasm"
exec "$lib"/ld-linux*.so.? --library-path "$lib" "$usr/bin/guile-3.0" "$@"
LAUNCHER
    chmod +x "$work/root/guile"
    "$work/root/guile" --no-auto-compile -c '(use-modules (goblins) (goblins ocapn captp))'
    mv -T "$work/root" "$folder"
)

mkdir -p "$(dirname "$folder")" && work=$(mktemp -d "$folder.XXXXXX") || exit 0
trap 'rm -rf "$work"' EXIT
if [ ! -x "$folder/guile" ]; then
    unpack
fi
if [ ! -x "$folder/guile" ]; then
    echo "Goblins could not be installed here, so its interop tests will skip." >&2
elif mkdir "$work/console" && timeout 300 "$folder/guile" --no-auto-compile "$console"/{build,vat}.scm "$work/console"; then
    rm -r "$work/console/modules" && mv -T "$work/console" "$built"
else
    echo "Hoot could not compile the console's vat here, so its browser test will skip." >&2
fi
exit 0
