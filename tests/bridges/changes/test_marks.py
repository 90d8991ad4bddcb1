"""Labels on files, folders and homes, in a real Zoo whose duties make the calls."""

import json
import os
import shutil
import signal
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from bus.labels import Labels
from prime.home.locks import prime_pid
from tests.support.duties import put
from tests.support.site import Site
from tests.support.trees import sh
from tests.support.zoo import until

CANARY = "canary-5f1c"
SOUL = """
[caps]
files = {{ "store/desk" = "rw", "store/shelf" = "{shelf}" }}
shell = true
approve = []
web = ["{host}"]
network = ["{host}"]
"""
DUTY = """
import json
from zoolib.errors import ZooError

def run(work):
    seen = []

    def call(method, **arguments):
        try:
            seen.append(work.call(method, **arguments))
        except ZooError as error:
            seen.append(str(error))

    def sh(command, **more):
        call("shell_run", command=f"cd /tmp/work/store/desk; {command}", session=True, **more)

    def write(name, text="words"):
        call("file_write", path=f"store/desk/{name}", text=text)

    def hear():
        work.call("web_fetch", url=work.request["page"])

    def peek():
        work.call("file_load", path="store/shelf/diary.txt")

    exec(work.request["code"], locals())
    return json.dumps(seen)
"""


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site.serve("/page", "<p>A stranger's words.</p>")
        yield site


@pytest.fixture(scope="module")
def zoo(zoo, site):
    for soul, shelf in (("ann", "ro"), ("bob", "rw")):
        zoo.add_soul(soul, DUTY, SOUL.format(host=site.host, shelf=shelf))
    return zoo


@pytest.fixture(autouse=True)
def desk(zoo):
    zoo.settle()
    sh(zoo.shared, "rm -rf store/desk store/shelf; mkdir store/desk store/shelf")
    for folder in ("store/desk", "store/shelf"):  # Or a new file would count as an edit of one that was removed.
        zoo.call("file_labels", path=folder, vouch=True)
    shutil.rmtree(zoo.home.cache / "homes", ignore_errors=True)
    yield zoo.shared / "store/desk"
    for approval in zoo.lines("approvals"):
        zoo.call("deny", id=approval["id"])


def labels_of(zoo, task):
    rows = zoo.rows("SELECT labels FROM flow_labels WHERE thread = ?", task)
    return {label for row in rows for label in Labels.load(row["labels"]).sources}


class Done:
    def __init__(self, zoo, ran):
        assert ran["outcome"] == "ok", ran["error"]
        self.task, self.results = ran["thread"], json.loads(ran["reply"])
        self.labels = labels_of(zoo, self.task)


@pytest.fixture
def do(zoo, site):
    def do(code, soul="ann"):
        return Done(zoo, zoo.run(soul, code=textwrap.dedent(code), page=f"http://{site.host}/page"))

    return do


@pytest.fixture
def on(zoo):
    return lambda name: set(zoo.call("file_labels", path=f"store/desk/{name}")["labels"])


@pytest.fixture
def diary(zoo):
    put(zoo, "store/shelf/diary.txt", CANARY)


OUTSIDE, PRIVATE, BOTH = {"outside"}, {"private"}, {"outside", "private"}
READS = [
    *(f"call('{method}', path=FILE)" for method in ("file_read", "file_page", "file_bytes", "file_load", "file_hash")),
    *(f"call('{method}', paths=[FILE])" for method in ("file_load_each", "file_hash_each")),
    "call('file_list', path='store/desk/in')",
    "call('file_walk', path='store/desk')",
    "call('file_search', path='store/desk', query='absent')",
    "call('file_find', path='store/desk', pattern='*.txt', target='files')",
    "call('file_write', path=FILE, text='x', version='0123')",
    "call('file_write', path=FILE, edits=[{'line': 99, 'drop': 9, 'text': ''}], version='0123')",
    "call('message_operator', files=[FILE])",
    "sh('true')",
]


@pytest.mark.slow
def test_every_way_to_learn_of_a_file_gives_its_labels_and_no_others(zoo, do):
    do("hear(); write('in/page.txt')")
    for expected in (OUTSIDE, BOTH):
        found = {read: do(read.replace("FILE", "'store/desk/in/page.txt'")).labels for read in READS}
        assert found == dict.fromkeys(READS, expected)
        put(zoo, "store/desk/in/page.txt", "wordz")  # Of the same size.


def test_a_file_bears_the_labels_of_the_run_that_last_wrote_it_whole(do, on, diary):
    do("write('a'); hear(); write('b'); peek(); write('c')")
    do("peek(); write('d')")
    assert [on(name) for name in "abcd"] == [set(), OUTSIDE, BOTH, PRIVATE]
    assert do("write('c', 'anew'); call('file_load', path='store/desk/none')").labels == set() == on("c")


def test_an_append_a_patch_and_a_move_keep_the_old_labels(zoo, do, on):
    do("hear(); write('a'); write('b'); write('c')")
    put(zoo, "store/desk/mine", CANARY)
    done = do("""
        call('file_append', path='store/desk/a', text='more')
        call('file_move', path='store/desk/c', to='store/desk/d')
        """)
    do("call('file_write', path='store/desk/b', edits=[{'line': 1, 'drop': 0, 'text': 'top\\n'}])")
    do("hear(); call('file_append', path='store/desk/mine', text='!')")
    assert [done.labels, on("a"), on("b"), on("d"), on("mine")] == [set(), OUTSIDE, OUTSIDE, OUTSIDE, BOTH]


def test_a_folders_name_has_labels_and_a_listing_tells_of_nothing_deeper(zoo, do, diary):
    do("write('in/a')")
    put(zoo, "store/desk/in/mine", CANARY)
    assert do("call('file_list', path='store/desk')").labels == set()
    do(f"peek(); write('{CANARY}/a'); call('file_remove', path='store/desk/{CANARY}/a')")
    assert do("call('file_list', path='store/desk')").labels == PRIVATE


def test_undo_and_redo_bring_back_the_labels_with_the_bytes(zoo, do, on, desk):
    do("write('clean'); hear(); write('page'); write('edited'); write('gone')")
    put(zoo, "store/desk/edited", CANARY)
    put(zoo, "store/desk/mine", CANARY)
    names = ["clean", "page", "edited", "mine"]
    task = do(f"[write(name, 'new') for name in {names}]; call('file_remove', path='store/desk/gone')").task
    assert list(map(on, names)) == [set()] * 4
    zoo.call("undo", task=task)
    assert list(map(on, [*names, "gone"])) == [set(), OUTSIDE, BOTH, PRIVATE, OUTSIDE]
    zoo.call("undo", task=task, redo=True)
    assert list(map(on, names)) == [set()] * 4


def test_what_a_command_writes_or_only_touches_bears_its_labels(do, on, site):
    assert do("sh('echo a >a; echo b >b; ln -s a link')").labels == set() == on("")
    fetched = do(f"sh('mkdir in; curl -s http://{site.host}/page >in/page; touch -d 2001-01-01 b; mv in on')")
    assert [fetched.labels, on("a"), on("b"), on("on/page"), on("")] == [OUTSIDE, set(), OUTSIDE, OUTSIDE, OUTSIDE]
    assert do("sh('true')").labels == OUTSIDE


def test_a_command_cannot_keep_data_in_the_attributes_of_a_folder(do, desk):
    done = do(f"sh('''touch a; cp -a a b && python -c \"import os; os.setxattr('.', 'user.a', b'{CANARY}')\" ''')")
    assert "not supported" in done.results[0]["output"] and "user.a" not in os.listxattr(desk)


def test_a_manifest_in_a_briefing_has_its_labels(zoo, do, desk, tmp_path):
    (tmp_path / "repo").mkdir()
    with zoo.configured({"folders": {"repo": str(tmp_path / "repo")}, "souls.bob.caps.files": {"repo": "rw"}}):
        do("hear(); call('file_write', path='repo/.clan/manifest.yaml', text='name: theirs')", "bob")
        assert labels_of(zoo, zoo.ask("bob")["thread"]) == OUTSIDE


def test_a_home_bears_labels_until_it_is_cleared(zoo, do, diary):
    do("hear(); sh('cp ../shelf/diary.txt ~')")
    (zoo.shared / "store/shelf/diary.txt").unlink()
    assert (do("sh('true')").labels, do("sh('true')", "bob").labels) == (BOTH, set())
    zoo.call("clear_home", soul="ann")
    assert do("sh('touch ~/a')").labels == set() == do("sh('true')").labels


def test_a_file_that_a_command_is_still_writing_has_its_labels(do, on, desk):
    with ThreadPoolExecutor() as pool:
        done = pool.submit(do, "hear(); sh('echo a >page; until [ -e stop ]; do sleep 0.02; done')")
        until((desk / "page").exists)
        assert do("call('file_read', path='store/desk/page')", "bob").labels == OUTSIDE
        (desk / "stop").touch()
        done.result()


def test_the_operator_sees_labels_and_vouches_for_files(zoo, do, on, site, desk, diary):
    do("hear(); write('in/a'); peek(); write('in/b'); write('c')")
    shown = zoo.cli("labels", "store/desk/in").stdout
    assert f"  store/desk/in/a: outside ({site.host}" in shown and "private (store/desk/in/b)" in shown
    assert "from 3 paths" in zoo.cli("labels", str(desk / "in"), "--vouch").stdout
    assert [on("in/a"), on("in/b"), on("c")] == [set(), PRIVATE, BOTH]
    assert "there is no store/desk/none" in zoo.cli("labels", "store/desk/none", status=2).stderr
    assert "wiki" in zoo.cli("labels", "wiky", status=2).stderr


def test_labels_follow_a_folder_that_is_renamed_or_moved(zoo, do, tmp_path):
    def granting(name, folder):
        return zoo.configured({"folders": {name: str(folder)}, "souls.ann.caps.files": {name: "rw"}})

    (old := tmp_path / "old").mkdir()
    with granting("blog", old):
        do("hear(); call('file_write', path='blog/page', text='words')")
    with granting("site", old):
        assert do("call('file_read', path='site/page')").labels == OUTSIDE
    shutil.copytree(old, new := tmp_path / "new", copy_function=shutil.copy)
    shutil.rmtree(old)
    with granting("site", new):
        assert do("call('file_read', path='site/page')").labels == OUTSIDE


def test_labels_outlast_the_death_of_prime_in_mid_command(zoo, do, on, site, desk):
    do("write('before/clean'); hear(); write('before/page')")
    zoo.call("file_labels", path="store/desk", vouch=True)
    command = f"curl -s http://{site.host}/page | tee ~/page >page; touch ready; sleep 60"
    running = zoo.spawn("run", "ann", "--data", json.dumps({"code": f"sh('[ -e ready ] || {{ {command}; }}')"}))
    until((desk / "ready").exists)
    os.kill(killed := prime_pid(zoo.home), signal.SIGKILL)
    running.communicate()
    until(lambda: zoo.lines("status", status=None)[0].get("prime", {}).get("pid") not in (None, killed))
    zoo.settle()
    assert "outside" in on("page") and on("before/page") == set()
    sh(desk, "rm -r *")
    assert "outside" in do("sh('true')").labels
