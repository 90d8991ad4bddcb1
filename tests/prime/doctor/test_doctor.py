"""The doctor names each file that the Zoo would otherwise pass over in silence."""

import pytest

from bridges.host.paths import Home
from prime.doctor.checks.learning import CHECKS
from prime.settings.load import load


@pytest.mark.parametrize(
    ("path", "content", "says"),
    [
        ("private/souls/gardener/Soul.toml", b"", "rename it to soul.toml"),
        ("private/souls/sage/SOUL.md.txt", b"", "rename it to SOUL.md"),
        ("skills/souls/sage/skill.md", b"", "rename it to SKILL.md"),
        ("private/souls/sage/memories/Owls.MD", b"", "rename it to Owls.md"),
        ("private/souls/sage/memories/owls.md", b"caf\xe9", "owls.md: line 1 is not UTF-8"),
        ("learnings/patterns.jsonl", b'{"title": "caf\xe9"}', "The first: it is not UTF-8"),
    ],
)
def test_a_file_that_is_not_read_is_named(tmp_path, path, content, says):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_bytes(content)
    settings = load(home := Home.at(tmp_path))
    ((state, text),) = (found for check in CHECKS.values() for found in check(settings, settings.paths.under(home)))
    assert state == "warning" and says in text


def test_a_duty_that_is_no_python_is_a_fault(tmp_path):
    (tmp_path / "private/souls/sage").mkdir(parents=True)
    (tmp_path / "private/souls/sage/duty.py").write_text("\ufeffdef run(work) return 1")
    settings = load(home := Home.at(tmp_path))
    ((state, text),) = CHECKS["duties"](settings, settings.paths.under(home))
    assert state == "fault" and "expected ':' (duty.py, line 1)" in text
