"""Real programs reach a real server through the proxy, over HTTPS, with no settings of their own."""

import base64
import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from tests.support.forge import TOKEN, git


def needs(program):
    return pytest.mark.skipif(not shutil.which(program, path="/usr/local/bin:/usr/bin"), reason=f"no {program}")


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


COMMIT = "git -c user.name=a -c user.email=a@b.test commit -qm"


@pytest.mark.parametrize("size", [10, 3 << 20])  # A large push is probed first, and comes in chunks.
def test_git_fetches_freely_and_pushes_once_after_one_approval(box, forge, size):
    bare = forge.repository("me/app", {"a": b"one"})
    box.sh("git clone -q https://forge.test/me/app.git && git -C app -c protocol.version=0 fetch -q")
    assert not box.pending()
    (box.work / "app/b").write_bytes(os.urandom(size))
    push = "git -C app push origin HEAD:refs/heads/fix"
    said = box.sh(f"cd app && git add b && {COMMIT} Two && cd .. && {push}; {push}", 1)
    assert "remote: Zoo proxy: the push to https://forge.test/me/app.git" in said and "as approval 1" in said
    assert "fix" not in git(bare, "branch")
    head, detail = git(box.work / "app", "rev-parse", "HEAD").strip(), box.approve()["detail"]
    assert (
        f"create refs/heads/fix at {head[:12]}" in detail and "A git push to https://forge.test/me/app.git," in detail
    )
    box.sh(push)
    assert git(bare, "rev-parse", "fix").strip() == head and not box.pending()
    git(bare, "branch", "-D", "fix")
    box.sh(push, 1)
    assert len(box.pending()) == 1 and TOKEN not in box.sh("env; cat app/.git/config")


def test_an_approved_push_covers_no_other_commit_ref_or_task(box, forge):
    bare = forge.repository("me/app", {"a": b"one"})
    push = "cd app && git push -q origin"
    box.sh(f"git clone -q https://forge.test/me/app.git; (cd app; {COMMIT} Two --allow-empty); {push} HEAD:fix", 1)
    box.approve()
    box.sh(f"{push} HEAD:fix", 1, thread="another")
    box.sh(f"{push} HEAD:fix HEAD:main || git push -q origin HEAD^:refs/heads/fix", 1)
    assert git(bare, "branch") == "* main\n" and git(bare, "log", "--format=%s") == "First\n"
    box.hold("forge.test", "POST forge.test/me/app.git/git-receive-pack")
    box.sh(f"{push} HEAD:main")


@needs("gh")
def test_gh_reads_freely_and_opens_a_pull_request_after_one_approval(box, forge):
    assert box.sh("GH_HOST=forge.test gh api user --jq .login") == "me\n"
    create = "gh pr create -R forge.test/me/app -H fix -B main -t 'Fix it' -b 'Why.'"
    assert "as approval 1" in box.sh(create, 1) and not forge.pulls
    assert "Fix it" in box.approve()["detail"]
    assert "/me/app/pull/1" in box.sh(create)
    assert [pull["title"] for pull in forge.pulls] == ["Fix it"] and not box.pending()


def test_pip_installs(box, forge):
    info, name = "tiny-1.0.dist-info", "tiny-1.0-py3-none-any.whl"
    wheel = zipped(
        {
            "tiny.py": "print('tiny works')",
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
    )
    link = f'<a href="https://pkg.test/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>'
    forge.pages |= {"/simple/tiny/": (200, {"content-type": "text/html"}, link.encode()), f"/{name}": (200, {}, wheel)}
    bundled = "$(python -c 'import ensurepip as e; print(e.__path__[0])')/_bundled"
    pip = f"PYTHONPATH=$(ls {bundled}/pip*.whl /usr/share/python-wheels/pip*.whl 2>/dev/null | head -1) python -m pip"
    assert "tiny works" in box.sh(f"{pip} install -qt lib -i https://forge.test/simple tiny && python lib/tiny.py")


@needs("npm")
def test_npm_installs_with_no_approval(box, forge):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {
            "package.json": b'{"name":"tiny","version":"1.0.0"}',
            "index.js": b"console.log(42)",
        }.items():
            (entry := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()}"
    version = {
        "name": "tiny",
        "version": "1.0.0",
        "dist": {"tarball": "https://pkg.test/t.tgz", "integrity": integrity},
    }
    listing = json.dumps({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).encode()
    forge.pages |= {"/tiny": (200, {"content-type": "application/json"}, listing), "/t.tgz": (200, {}, data.getvalue())}
    assert box.sh("npm install -s --registry https://pkg.test tiny && node -e 'require(\"tiny\")'") == "42\n"
    assert not box.pending()


@needs("node")
def test_nodes_fetch_arrives_though_it_may_ignore_the_variables(box, forge):
    forge.pages["/a"] = 200, {}, b"fetched"
    script = 'fetch("https://pkg.test/a").then(r => r.text()).then(console.log)'
    assert box.sh(f"node --no-warnings -e '{script}'") == "fetched\n"


@needs("go")
def test_go_downloads_a_module(box, forge):
    module, base = "module pkg.test/tiny\n", "/pkg.test/tiny/@v/v1.0.0"
    files = {".info": b'{"Version":"v1.0.0"}', ".mod": module.encode()}
    files[".zip"] = zipped({"pkg.test/tiny@v1.0.0/go.mod": module})
    forge.pages |= {base + end: (200, {}, data) for end, data in files.items()}
    box.hold("*.wild.test")
    box.sh("GOPROXY=https://a.wild.test GOSUMDB=off go mod download pkg.test/tiny@v1.0.0 && ls ~/go/pkg/mod/pkg.test")


@needs("javac")
def test_java_reads_a_url(box, forge):
    forge.pages["/a"] = 200, {}, b"brewed"
    read = 'new java.net.URL("https://a.wild.test/a").openStream().transferTo(System.out);'
    (box.work / "A.java").write_text(f"class A {{ public static void main(String[] a) throws Exception {{ {read} }} }}")
    box.hold("*.wild.test")
    assert box.sh("java -XX:TieredStopAtLevel=1 A.java").endswith("brewed")
