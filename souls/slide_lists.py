"""Works out the automatic numbers of the lists in a slide's text box, which the file does not store."""

from xml.etree.ElementTree import Element

from souls.word_lists import spelled, whole

_DEEPEST = 8
_FORMS = {"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
_FRAMES = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def number_paragraphs(box: Element) -> None:
    """Put its number before each paragraph that has one. A list ends at any other paragraph that is no deeper."""
    counts: dict[int, tuple[tuple[str, int], int]] = {}  # By level: the list's kind and start, and its last number.
    for paragraph in box.iterfind("{*}p"):
        if not any(text.text for text in paragraph.iterfind(".//{*}t")):
            continue
        style = paragraph.find("{*}pPr")
        depth = 0 if style is None else min(whole(style.get("lvl", "")), _DEEPEST)
        before, counts = counts.get(depth), {level: count for level, count in counts.items() if level < depth}
        if (listed := paragraph.find("{*}pPr/{*}buAutoNum")) is None:
            continue
        kind, start = listed.get("type", ""), whole(listed.get("startAt", "1"))
        number = before[1] + 1 if before and before[0] == (kind, start) else start
        counts[depth] = (kind, start), number
        frame = next((frame for end, frame in _FRAMES.items() if kind.endswith(end)), "{}.")
        paragraph.insert(0, label := Element("t"))
        label.text = f"{'  ' * depth}{frame.format(spelled(number, _FORMS.get(kind[:7], '')))} "
