import pytest

from bridges.inbox.markers import is_silent, replace_media


@pytest.mark.parametrize(
    "reply", ["[SILENT]", " **[silent]**\n", "[SILENT] No change.", "Checked 3 feeds.\n\n[SILENT]", "NO_REPLY", ""]
)
def test_a_job_can_say_that_it_has_nothing_to_report(reply):
    assert is_silent(reply)


@pytest.mark.parametrize("reply", ["I was not [SILENT], as the roof leaks.", "Silent\n\nThe pump has stopped.", "..."])
def test_a_report_that_only_mentions_silence_is_delivered(reply):
    assert not is_silent(reply)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Here.\nMEDIA:wiki/a.png\nBye.", "Here.\n<wiki/a.png>\nBye."),
        ("MEDIA: wiki/May report.pdf", "<wiki/May report.pdf>"),
        ('See MEDIA:"wiki/a b.pdf" and MEDIA:store/Makefile.', "See <wiki/a b.pdf> and <store/Makefile>."),
        ("**MEDIA:wiki/a.png** or `MEDIA:wiki/b.png`", "<wiki/a.png> or <wiki/b.png>"),
        ("MEDIA:wiki/a.png MEDIA:wiki/b.png", "<wiki/a.png> <wiki/b.png>"),
        ("MEDIA:/etc/passwd", "</etc/passwd>"),
        ("```\nMEDIA:wiki/a.png\n```\nMEDIA:wiki/b.png", "```\nMEDIA:wiki/a.png\n```\n<wiki/b.png>"),
        ('SOCIAL MEDIA: up by a third.\nMEDIA: "A fine year", they wrote.\nMEDIA: TV/radio', None),
    ],
)
def test_a_reply_names_its_files(reply, expected):
    assert replace_media(reply, lambda path: f"<{path}>") == (expected or reply)
