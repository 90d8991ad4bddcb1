from bridges.host.paths import Home
from bridges.host.persona import MAX_FILE_BYTES, persona
from prime.settings.paths import quick_roots


def test_closed_comments_are_left_out_and_any_number_of_open_ones_stay(tmp_path):
    roots, unclosed = quick_roots(Home.at(tmp_path)), "<!--" * (MAX_FILE_BYTES // 4 - 10)
    roots.hermes_home("sage").mkdir(parents=True)
    (roots.hermes_home("sage") / "SOUL.md").write_text(f"Be <!-- not\nso -->brief.{unclosed}")
    assert persona(roots, "sage") == f"Be brief.{unclosed}"
