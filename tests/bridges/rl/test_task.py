import pytest

from bridges.rl.task import load_task, misnamed_tasks
from zoolib.errors import UsageError

GOOD = '[[cases]]\nprompts = ["Say tea."]\nchecks = [{ contains = "tea" }]\n'


def test_doing_nothing_or_wiping_the_page_earns_nothing(tmp_path):
    for case in load_task(tmp_path, "mend-links").cases:
        links = " ".join(check.contains for check in case.checks if not check.required)
        whole = " ".join(check.contains for check in case.checks)
        assert case.judge("Done.", case.files.get)["score"] == 0
        assert case.judge("Done.", lambda path, text=links: text)["score"] == 0
        assert case.judge("Done.", lambda path, text=whole: text)["score"] == 1


def test_a_task_saved_on_windows_checks_the_reply(tmp_path):
    (tmp_path / "tea.toml").write_bytes(GOOD.replace("\n", "\r\n").encode("utf-16"))
    [case] = load_task(tmp_path, "tea").cases
    assert [case.judge(reply, {}.get)["score"] for reply in ("TEA!", "Coffee.", None)] == [1, 0, 0]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "cases: Field required"),
        ("[[cases", "tea.toml"),
        (GOOD.replace("prompts", "prompt"), "cases.0.prompt: Extra"),
        (GOOD.replace('contains = "tea"', "weight = 2"), "needs `contains` or `lacks`"),
        (GOOD.replace('"tea" }', '"tea", required = true }'), "nothing can be earned"),
        (GOOD + 'files = { "wiki/../zoo.toml" = "" }', "leaves its folder"),
        (GOOD + 'files = { "private/x" = "" }', "beneath wiki"),
    ],
)
def test_a_wrong_task_is_refused_with_its_place(tmp_path, text, why):
    (tmp_path / "tea.toml").write_text(text)
    with pytest.raises(UsageError, match=why):
        load_task(tmp_path, "tea")


def test_a_task_file_with_a_wrong_name_is_found(tmp_path):
    for name in ("My Task.toml", "a.TOML", "b.toml.txt", "good.toml", "notes.txt"):
        (tmp_path / name).write_text(GOOD)
    assert [file.name for file in misnamed_tasks(tmp_path)] == ["My Task.toml", "a.TOML", "b.toml.txt"]
