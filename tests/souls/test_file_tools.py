"""The file tools, as a model calls them in a real soul."""

import json

import pytest

from tests.support.documents import docx, image, paragraph, pdf
from tests.support.model import Raw, Say, use
from tests.support.site import Site

WRITERS = {"write_file", "patch"}


@pytest.fixture(scope="module", autouse=True)
def souls(zoo):
    budget = "daily_tokens = 100_000_000\n[caps]\n"
    zoo.add_soul("coder", toml=budget + "files = {'store/src' = 'rw', 'store/src/sub' = 'rw', 'wiki/docs' = 'ro'}")
    zoo.add_soul("reader", toml=budget + "files = {store = 'ro'}")


@pytest.fixture
def src(zoo):
    return zoo.shared / "store/src"


@pytest.fixture
def results(zoo, model):
    """Make the calls, each in a reply of its own, and give their results. A function among them is run instead."""

    def results(*steps, soul="coder", **asking):
        waiting = list(steps)

        def script(request):
            while waiting and callable(waiting[0]):
                waiting.pop(0)()
            return waiting.pop(0) if waiting else "Done."

        model.script = script
        results.run = zoo.ask(soul, **asking)
        assert results.run["reply"].startswith("Done."), results.run
        said = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
        return [json.loads(text)["error"] if text.startswith('{"error"') else text for text in said]

    return results


def replace(path, old, new, **more):
    return use("patch", path=f"store/src/{path}", old_string=old, new_string=new, **more)


def test_each_tool_comes_with_its_grant(zoo, model, results):
    results()
    coder = model.requests[-1]
    (refused,) = results(use("write_file", path="store/a", content="x"), soul="reader")
    reader = model.requests[-1]
    assert coder.tools - reader.tools == WRITERS and "holds no capability with 'file_write'" in refused
    assert {"read_file", "search_files", "vision_analyze"} <= reader.tools
    assert not {"file_read", "file_write", "file_search"} & coder.tools
    assert "store/src (rw), store/src/sub (rw), wiki/docs (ro)" in json.dumps(coder["tools"])


def test_a_file_is_read_by_line(src, results):
    (src / "long.py").write_text("".join(f"line {n}\r\n" for n in range(1, 3001)))
    (src / "wide.json").write_text("x" * 40_000 + "end")
    first, last, beyond, slip, wide, rest = results(
        use("read_file", path="/tmp/work/store/src/long.py", limit=2),
        use("read_file", path="store/src/long.py", offset="3000", limit=9999),
        use("read_file", path="store/src/long.py", offset=3001),
        use("read_file", path="store/src/lnog.py"),
        use("read_file", path="store/src/wide.json"),
        use("read_file", path="store/src/wide.json", column=40_001),
    )
    assert first.endswith("lines 1-2 of 3000\n1|line 1\n2|line 2\n[2998 more lines; read on with offset=3]")
    assert last.endswith("\n3000|line 3000") and "only 3000 lines" in beyond and "mean store/src/long.py?" in slip
    assert wide.endswith("offset=1, column=40001]") and rest.endswith("\n1|end")


def test_looking_for_several_files_in_an_absent_folder_is_no_loop(results):
    answers = results(*(use("read_file", path=f"store/src/none/{name}") for name in "abcd"))
    assert answers == [f"failed: store/src/none/{name} does not exist" for name in "abcd"]


def test_a_helper_has_the_tools_of_what_it_is_given(zoo, model, src):
    (src / "note").write_text("Seen.")
    helping = use("helper_run", task="Read.", caps={"files": {"store/src": "ro"}})
    model.play(helping, use("read_file", path="store/src/note"), "Read it.", "Done.")
    with zoo.configured({"souls.coder.caps.delegate": True}):
        assert zoo.ask("coder")["reply"] == "Done."
    assert model.requests[2].last.endswith("1|Seen.") and not WRITERS & model.requests[1].tools


def test_a_patch_of_a_large_file_changes_only_its_lines_and_can_be_replayed(zoo, src, results):
    saved = b"\xef\xbb\xbf" + b"".join(b"value_%d = %d  # and a remark\r\n" % (n, n) for n in range(120_000))
    (src / "big.txt").write_bytes(saved)
    one, many = results(
        replace("big.txt", "value_77777 =", "v ="), replace("big.txt", "999 =", "999=", replace_all=True)
    )
    assert one.endswith("@@ line 77778\n-value_77777 = 77777  # and a remark\n+v = 77777  # and a remark")
    assert (src / "big.txt").read_bytes() == saved.replace(b"value_77777 =", b"v =").replace(b"999 =", b"999=")
    assert many.count("@@") > 9
    (src / "small.py").write_text("limit = 100\n")
    near, broken = results(replace("small.py", "limit = 101", "limit = 0"), replace("small.py", "100", "(100"))
    assert "nearest lines" in near and "syntax error" in broken
    assert (src / "small.py").read_text() == "limit = (100\n"
    assert not zoo.call("replay", run=results.run["id"])["diverged"]


def test_a_patch_of_several_files_is_all_or_nothing(src, results):
    for name in "abc":
        (src / name).write_text(f"{name}\n")
    good = (
        "*** Begin Patch\n*** Update File: store/src/a\n*** Move to: store/src/sub/a\n-a\n+A\n"
        "*** Add File: store/src/new\n+one\n+\n+two\n*** Delete File: store/src/b\n"
    )
    faults = {
        "*** Update File: store/src/c\n-x\n+y": "not in the file",
        "*** Add File: store/src/c\n+y": "exists already",
        "*** Add File: wiki/docs/d\n+y": "may not write",
        "*** Delete File: store/src/none": "does not exist",
    }
    *refusals, done = results(*(use("patch", mode="patch", patch=good + more) for more in [*faults, ""]))
    assert all(why in refusal for why, refusal in zip(faults.values(), refusals, strict=True)), refusals
    assert [(src / name).read_text() for name in ("sub/a", "new", "c")] == ["A\n", "one\n\ntwo\n", "c\n"], done
    assert not (src / "a").exists() and not (src / "b").exists()


def test_a_patch_appends_to_a_log_and_moves_and_deletes_what_is_not_text(src, results):
    for name, data in {"diary": b"one\n", "kept.bin": b"\0\xff", "spent.bin": b"\0\xfe"}.items():
        (src / name).write_bytes(data)
    patch = (
        "*** Begin Patch\n*** Update File: store/src/diary\n+two\n*** Delete File: store/src/spent.bin\n"
        "*** Move File: store/src/kept.bin -> store/src/old/kept.bin\n*** End Patch"
    )
    [done] = results(use("patch", mode="patch", patch=patch))
    assert [(src / name).read_bytes() for name in ("diary", "old/kept.bin")] == [b"one\ntwo\n", b"\0\xff"], done
    assert not (src / "kept.bin").exists() and not (src / "spent.bin").exists()


def test_an_edit_of_the_operators_is_never_written_over(src, results):
    (page := src / "page").write_text("one\n")
    read, write = use("read_file", path="store/src/page"), use("write_file", path="store/src/page", content="mine\n")
    _, _, refused, _, numbered, written = results(
        read,
        lambda: page.write_text("one\ntheirs\n"),
        replace("page", "one", "two"),
        write,
        read,
        use("write_file", path="store/src/page", content="1|two\n2|theirs"),
        use("write_file", path="store/src/page", content="two\ntheirs\nmine\n"),
    )
    assert "has changed since you read it" in refused and "numbers" in numbered and written.startswith("Wrote")
    page.write_text("theirs again\n")
    assert "has changed" in results(write, thread=results.run["thread"])[-1]  # A later turn of the conversation.
    assert page.read_text() == "theirs again\n"


def test_approving_file_write_holds_every_change_and_shows_only_the_edit(zoo, src, results):
    (src / "held").write_text("same\n" * 50_000 + "old\n")
    with zoo.configured({"souls.coder.caps.approve": ["file_write"]}):
        answers = results(replace("held", "old", "new"), use("file_remove", path="store/src/held"))
        edit, removal = (json.loads(answer)["approval"] for answer in answers)
        shown = next(each for each in zoo.lines("approvals") if each["id"] == edit)
        assert shown["arguments"]["edits"] == [{"line": 50_001, "drop": 1, "text": "new\n"}]
        zoo.lines("deny", str(removal))
        zoo.lines("approve", str(edit))
        zoo.settle()
    assert (src / "held").read_text().endswith("same\nnew\n")


def test_a_search_with_no_path_covers_each_folder_once(zoo, src, results):
    (zoo.shared / "wiki/docs").mkdir()
    for path in ("store/src/sub/n", "wiki/docs/n", "wiki/n"):
        (zoo.shared / path).write_text("a needle")
    both, first, second, denied = results(
        use("search_files", pattern="ne+dle", path="."),
        use("search_files", pattern="needle", limit=1),
        use("search_files", pattern="needle", offset=1),
        use("search_files", pattern="needle", path="wiki"),
    )
    assert both == "store/src/sub/n:1:a needle\nwiki/docs/n:1:a needle" and "may not read" in denied
    assert (first, second) == ("store/src/sub/n:1:a needle\n[there is more; search on with offset=1]", both[27:])


def test_a_projects_variables_are_kept_from_the_model(src, results):
    for name in (".env", ".env.production.local", ".env.example"):
        (src / name).write_text(f"DB_PASSWORD=of{name}")
    *refused, example, found = results(
        *(use("read_file", path=f"store/src/{name}") for name in (".env", ".env.production.local", ".env.example")),
        use("search_files", pattern="DB_PASSWORD", path="store/src"),
    )
    assert all("may hold secrets" in said and "DB_" not in said for said in refused) and "of.env.example" in example
    assert found.count("DB_PASSWORD=") == 1 and "store/src/.env (it may hold secrets)" in found


def test_documents_are_read_and_not_overwritten_with_text(src, results):
    (src / "a.pdf").write_bytes(pdf("The sum is 42."))
    (src / "a.docx").write_bytes(docx(paragraph("Dear Ada")))
    (src / "a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": "x = 1"}]}))
    *read, wrecked = results(
        *(use("read_file", path=f"store/src/a.{kind}") for kind in ("pdf", "docx", "ipynb")),
        use("write_file", path="store/src/a.ipynb", content="x = 2"),
    )
    assert all(text in page for text, page in zip(["2|The sum is 42.", "1|Dear Ada", "2|x = 1"], read, strict=True)), (
        read
    )
    assert "no .ipynb file" in wrecked


def test_images_reach_a_model_that_can_see_and_one_that_cannot_is_told(zoo, model, src, results):
    def seen(request):
        return json.dumps(request["messages"]).count("data:image/png;base64,")

    (src / "a.png").write_bytes(image())
    looks = [("vision_analyze", {"image_url": "store/src/a.png", "question": str(n)}) for n in range(4)]
    *_, far = results(
        use("read_file", path="store/src/a.png"),
        Say(calls=looks),
        use("vision_analyze", image_url="https://pictures.invalid/a.png"),
    )
    assert list(map(seen, model.requests)) == [0, 1, 4, 4] and "holds no capability with 'web_download'" in far
    results(thread=results.run["thread"])
    assert seen(model.requests[-1]) == 0
    blind = Raw(500, '{"error": {"message": "image input is not supported"}}')
    model.script = lambda r: blind if seen(r) else r.last if r.after_tool else use("read_file", path="store/src/a.png")
    assert "your model cannot see images" in zoo.ask("coder")["reply"]


def test_an_image_is_fetched_by_its_url(zoo, model, results):
    with Site() as site, zoo.configured({"souls.reader.caps.web": [site.host]}):
        urls = site.serve("/a", image(), "image/png"), site.serve("/b.png", "<p>Sign in")
        shown, page = results(*(use("vision_analyze", image_url=url) for url in urls), soul="reader")
    assert shown == f"The image of {urls[0]} follows." and urls[1] in page and "follows" not in page
    assert json.dumps(model.requests[-1]["messages"]).count("data:image/png;base64,") == 1


def test_every_read_of_the_web_waits_where_web_get_does(zoo, results):
    with Site() as site, zoo.configured({"souls.reader.caps": {"web": [site.host], "approve": ["web_get"]}}):
        url = site.serve("/a", image(), "image/png")
        answers = results(use("vision_analyze", image_url=url), use("http_request", url=url), soul="reader")
    assert all("waiting for approval" in answer for answer in answers) and not site.requests


def test_zoo_methods_names_the_tools_that_use_each(zoo):
    users = {row["name"]: row["used_by"] for row in zoo.lines("methods", "files")}
    assert {"patch", "write_file"} <= set(users["file_write"]) and users["file_hash"] == []


def test_a_soul_that_may_only_write_is_told_its_folders(zoo, model, results):
    zoo.add_soul("writer", toml="[caps]\nfiles = {}")
    zoo.cli("grant", "writer", "files", '{"store/drop" = "rw"}', "--for", "1h", "--method", "file_write")
    results(soul="writer")
    assert "read_file" not in model.requests[-1].tools and "store/drop (rw)" in json.dumps(model.requests[-1]["tools"])
