"""Search in any script, through each of its users. The texts and what bears on what are model-labelled."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.learning.bank import Bank
from bridges.memory.store import Memories
from prime.history import search as conversations
from zoolib import words

FOUND_BY = {
    "温室的水泵每周四由timer脚本启动。": ["温室的水泵", "水泵", "泵", "timer", "ＴＩＭＥＲ", "水泵什么时候启动？"],
    "这次旅行的目的是看猫。": ["目的", "猫", "我的猫呢"],
    "自転車の鍵は玄関の棚にある。": ["自転車の鍵", "鍵", "鍵はどこですか"],
    "ねこはりんごとコーヒーがきらい。": ["ねこ", "りんご", "コーヒー", "ｺｰﾋｰ", "りんごを買ってください"],
    "किराया पाँच तारीख को देना है।": ["किराया", "किराए", "पांच", "तारीख़", "मेरा किराया कितना है?"],
    "ค่าเช่าบ้านจ่ายผ่านPromptPayทุกวันศุกร์": ["ค่าเช่า", "บ้าน", "promptpay", "ต้องจ่ายค่าเช่าเมื่อไหร่"],
    "แมวกินยาตอนเช้า": ["แมว", "ยา", "แมวชื่ออะไร"],
    "자전거 열쇠는 집에 있습니다.": ["열쇠", "열쇠를", "집", "열쇠가 어디 있나요?"],
    "Über die Straße zum Café in Łódź, für Thé.": ["über", "UBER", "strasse", "cafe\u0301", "lodz", "thé"],
    "Ёлка стоит в ΑΘΉΝΑ.": ["елка", "αθηνα"],
}
ABSENT = ["水果", "这是什么东西？", "天気はどうですか", "करार", "मौसम कैसा है?", "อากาศเป็นอย่างไร", "날씨가 어떻습니까?"]
# Each lesson, a prompt on which it bears, and prompts that share only grammar or one word with it.
LESSONS = {
    "发票金额一律用人民币。": ["三月的发票金额是多少？", "发票在哪里？", "请一律用中文回答。"],
    "以后写周报的时候不要使用表格。": ["把这些表格整理成周报", "以后开会的时候不要使用手机。", "画一个表格"],
    "請求書の金額は必ず円で書いてください。": [
        "三月の請求書の金額を教えて",
        "必ず日本語で書いてください。",
        "金額は？",
    ],
    "メールアドレスはログに残さないでください。": [
        "ログからメールアドレスを探して",
        "メールアドレスを教えてください。",
    ],
    "बिल की रकम हमेशा रुपये में लिखें।": ["मार्च के बिलों की रकम क्या है?", "हमेशा हिंदी में लिखें।", "बिल कहाँ है?"],
    "ยอดเงินในใบแจ้งหนี้ต้องเป็นบาทเสมอ": ["ใบแจ้งหนี้เดือนมีนาคมมียอดเงินเท่าไหร่", "คำตอบต้องเป็นภาษาไทยเสมอ"],
    "청구서 금액은 항상 원화로 작성하세요.": [
        "3월 청구서의 금액이 얼마예요?",
        "항상 한국어로 작성하세요.",
        "청구서를 보내 주세요.",
    ],
}


@pytest.fixture(scope="module")
def memories(tmp_path_factory):
    with closing(Memories(tmp_path_factory.mktemp("soul"))) as memories:
        memories.write({f"m{number}": text for number, text in enumerate(FOUND_BY)})
        yield memories


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("bank"))
    for text in LESSONS:
        bank.correct("scribe", text, 0, id=text)
    return bank


def in_conversations(query):
    transcript = json.dumps([{"role": "user", "content": text} for text in FOUND_BY])
    return conversations.search([(1, transcript)], query)


@pytest.mark.parametrize("text", FOUND_BY)
def test_a_memory_and_a_conversation_are_found_by_their_words(memories, text):
    for query in FOUND_BY[text]:
        assert [found["text"] for found in memories.search(query, 3)] == [text], query
        assert [found["text"] for found in in_conversations(query)][:1] == [text], query


def test_grammar_and_single_letters_in_common_find_no_memory(memories):
    assert {query: found for query in ABSENT if (found := memories.search(query, 3))} == {}


@pytest.mark.parametrize("text", LESSONS)
def test_a_lesson_reaches_only_a_prompt_that_shares_two_words_with_it(bank, text):
    given = {prompt: [each["text"] for each in bank.for_turn(prompt, [])["related"]] for prompt in LESSONS[text]}
    assert given == {prompt: [] for prompt in given} | {LESSONS[text][0]: [text]}


def test_lessons_that_differ_only_in_words_with_vowel_signs_stay_apart(tmp_path):
    bank = Bank(tmp_path)
    for text in ("Invoice में किराया लिखो", "Invoice में पानी लिखो"):
        bank.correct("scribe", text, 0, id=text)
    assert len(bank.lessons()) == 2


@given(st.text(max_size=40))
def test_no_text_breaks_a_search(memories, text):
    assert len(memories.search(text, 3)) <= 3
    assert all(term in words.fold(text) for term in words.fragments(text))


@pytest.mark.parametrize("kind", ["memories", "lessons"])
def test_an_index_of_the_released_format_is_migrated_with_its_vectors_and_anothers_tables(tmp_path, kind):
    text = "温室的水泵 needs oiling."
    if kind == "memories":
        (index := Memories(tmp_path)).save("pump", text)
    else:
        (bank := Bank(tmp_path)).correct("scribe", text, 0, id="a")
        index = bank.index
    index.close()
    with closing(sqlite3.connect(index.path)) as db:
        db.executescript(
            f"""DROP TABLE zoo_texts; CREATE TABLE theirs AS SELECT 'kept';
            CREATE VIRTUAL TABLE zoo_texts USING fts5(text, tokenize = 'porter unicode61 remove_diacritics 2');
            INSERT INTO zoo_texts (rowid, text) VALUES (1, '{text}'); INSERT INTO zoo_vectors VALUES (1, 'm', 'v')"""
        )
    assert index.fresh(lambda: [index.rank("水泵"), index.rank("oil")]) == [[1], [1]]
    sql = "SELECT theirs.*, vector FROM theirs, zoo_vectors JOIN zoo_texts_docsize ON id = text"
    assert index.db.execute(sql).fetchall() == [("kept", "v")]
    index.close()
