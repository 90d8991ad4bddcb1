"""Backups, changed inside their encryption: anyone who knows a recipient's public key can make one."""

import gzip
import io
import json
import shutil
import tarfile
from types import SimpleNamespace

import pyrage

from bridges.authority import checkpoints
from prime.backup import archive, mirror, restore
from prime.backup.age import Opener, parse_identities
from prime.backup.item import Item
from prime.backup.mirror_key import MirrorKey
from tests.fuzz.harness import OURS, any_json, scratch, target, text
from zoolib.folder import Folder
from zoolib.text import to_json

IDENTITY = pyrage.x25519.Identity.generate()
KEY = MirrorKey(str(IDENTITY), "")
NAMES = ("zoo.toml", "private/prime.key")


def packed():
    archive._pack([Item(name, 0o600, 10**18, 1, io.BytesIO(b"a")) for name in NAMES], plain := io.BytesIO())
    return gzip.decompress(plain.getvalue()).rstrip(b"\0") + bytes(511)


def unpacked(items):
    try:
        return restore.unpack(items, Folder(scratch("restored/home")))
    finally:
        assert [path.name for path in scratch("restored").iterdir()] == ["home"]
        shutil.rmtree(scratch("restored"))


def restored(tar):
    sealed = pyrage.encrypt(gzip.compress(tar, 1), [IDENTITY.to_public()])
    return unpacked(archive.read(io.BytesIO(sealed), Opener(identities=[IDENTITY]), scratch("unsealed")))


@target(bytes, packed(), words=["path=", "size=", "mtime=", "GNU.sparse.map=", "nan", "1e999999", "../", "[", "x", "L"])
def backup_bytes(tar):
    """Each header's checksum is mended, or no change to one would get past it."""
    blocks = [tar[start : start + 512] for start in range(0, len(tar), 512)]
    for number, block in enumerate(blocks):
        if len(block) == 512 and block[257:262] == b"ustar":
            blocks[number] = block[:148] + b"%06o\0 " % tarfile.calc_chksums(block)[0] + block[156:]
    return restored(b"".join(blocks))


@target(
    any_json,
    [[archive.LABEL, '{"format": 1}', {}], *([name, "a", {"mtime": "1.5"}] for name in NAMES), ["private", None, {}]],
    words="path size mtime uid hdrcharset GNU.sparse.size nan inf 1e999999 - ../ / run [",
)
def backup_members(members):
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        for member in members[:20] if isinstance(members, list) else ():
            match member:
                case [str(name), str() | None as content, dict(headers)]:
                    data, info = (content or "").encode(errors="replace"), tarfile.TarInfo("a")
                    info.type, info.size = tarfile.DIRTYPE if content is None else tarfile.REGTYPE, len(data)
                    given = {"path": name} | headers
                    info.pax_headers = {_plain(key): _plain(value) for key, value in given.items()}
                    tar.addfile(info, io.BytesIO(data))
    return restored(plain.getvalue())


def _plain(value):
    return str(value).encode(errors="replace").decode()


@target(
    any_json,
    [
        {"format": 1, "zoo": "a"},
        {"name": "private", "mode": 0o700, "modified_ns": 1, "pieces": None},
        {"name": NAMES[0], "mode": 0o600, "modified_ns": 1, "pieces": [KEY.name_of(b"a")], "plain": True},
        {"name": NAMES[1], "mode": 0o600, "modified_ns": 1, "pieces": [KEY.name_of(b"a")]},
    ],
)
def backup_manifest(lines):
    label, *entries = map(json.dumps, lines if isinstance(lines, list) and lines else [lines])
    blobs = {archive.LABEL: label.encode(), mirror.MANIFEST: KEY.seal("\n".join(entries).encode())}
    blobs |= {f"plain/{NAMES[0]}": b"a", mirror._sealed_path(KEY.name_of(b"a")): KEY.seal(b"a")}
    repository = SimpleNamespace(files=lambda commit: {path: path for path in blobs})
    tree = mirror.Tree(repository, SimpleNamespace(read=blobs.get), "commit")
    tree.owner()
    return unpacked(tree.items(KEY, scratch("unsealed")))


@target(text, f"# A comment.\n{IDENTITY}\n", words=["-----BEGIN OPENSSH PRIVATE KEY-----\n", "AGE-PLUGIN-"])
def backup_identity(written):
    return len(parse_identities(written))


@target(bytes, {"secret": str(IDENTITY), "locked": "YQ==", "recipients": ["age1"]}, size=1 << 20)
def backup_key(data):
    key = MirrorKey.stored(Folder(scratch("private", {"backup.key": data})))
    assert key.open(key.seal(key.key_file)) == key.key_file
    return key.name_of(b"a")


_MARKS = to_json(checkpoints.Checkpoint())


@target(bytes, f"{_MARKS}\n{OURS.sign(checkpoints._digest(_MARKS)).hex()}\n", raises=(), size=8192)
def audit_checkpoint(data):
    found = checkpoints.Checkpoints(None, scratch("private", {checkpoints.FILE: data}), OURS).read()
    assert found in (None, checkpoints.Checkpoint()), "a checkpoint was forged"
    return found
