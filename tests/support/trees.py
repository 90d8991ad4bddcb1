"""Folders to wreck, and the means to tell that one is back."""

import os
import stat
import subprocess

GIT = {
    "PATH": os.environ["PATH"],
    **{f"GIT_{who}_{what}": "a@example.org" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}
FURNISH = r"""
    mkdir -p src/deep/er empty/inner docs locked 'odd dir'
    seq 3000 > src/main.txt; printf 'no end' > src/deep/er/leaf; : > src/nothing
    head -c 2500000 /dev/urandom > data.bin
    printf '#!/bin/sh\n' > run.sh; chmod 755 run.sh; echo secret > locked/key; chmod 400 locked/key; chmod 500 locked
    echo one > "$(printf 'odd dir/new\nline')"; echo two > "$(printf 'odd dir/\377\033[2J')"
    echo three > 'odd dir/-é "q"'
    echo read > docs/a.md; echo me > docs/b.md
    ln -s src/main.txt link; ln -s /nowhere dangling; ln -s docs to-docs
    git init -q -b main . && git add . && git commit -qm first
    mkfifo pipe
"""
WRECK = r"""
    git checkout -qb wreck && git rm -q docs/a.md && git commit -qm second
    chmod -R u+w locked; rm -rf locked empty 'odd dir' pipe .git/objects .git/refs
    mv src source; ln -s "$OUTSIDE" src
    rm link; mkdir link; echo in > link/file
    rm -r docs; echo flat > docs
    echo more >> data.bin; chmod 600 run.sh; ln -sfn elsewhere dangling
    mkdir -p new/closed; echo x > new/closed/x; chmod 000 new/closed/x new/closed
    echo y > "$(printf 'made\n\033]0;title\007\376')"
"""


def sh(folder, script, **variables):
    """Runs a script as the operator would, and gives its output."""
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=GIT | variables, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace")


def picture(folder):
    """Gives each path's mode, and its bytes or its target."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (os.path.join(top, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, None
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, folder)] = mode, content
    return found
