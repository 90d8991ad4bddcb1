"""A request from a chat is answered there once, whatever happens to Prime or the soul meanwhile."""

import pytest

from tests.bridges.gateway.test_gateway import ME, exchange, paired
from tests.support.chat_platforms import Telegram
from tests.support.inbox import crash
from tests.support.model import Say
from tests.support.zoo import until

GATED = """
    import time

    def run(work):
        while "gate.md" not in str(work.call("file_list", path="wiki")):
            time.sleep(0.05)
        return "The gate is open."
"""


@pytest.fixture(scope="module")
def telegram(zoo):
    with paired(zoo, Telegram) as server:
        yield server


def restart(zoo):
    zoo.down()
    zoo.up()


def ask_and_stall(model, telegram, answer):
    model.play(Say(then="stall"), answer)
    telegram.sent.clear()
    telegram.write(ME, "How was the harvest?")
    until(lambda: model.requests)


def all_told(zoo, telegram):
    until(lambda: not zoo.rows("SELECT 1 FROM reply_routes UNION SELECT 1 FROM chat_outbox"))
    return telegram.told(ME)


@pytest.mark.parametrize("interrupt", [restart, crash])
def test_a_question_that_is_interrupted_is_answered_once(zoo, model, telegram, interrupt):
    ask_and_stall(model, telegram, "It was good.")
    interrupt(zoo)
    told = all_told(zoo, telegram)
    assert told.count("It was good.") == 1 and "failed" not in told and "waits" not in told


def test_a_duty_is_answered_once_though_prime_dies_in_it_and_again_before_the_reply_is_out(zoo, telegram):
    zoo.add_soul("porter", GATED, 'caps = { files = { wiki = "ro" } }')
    telegram.sent.clear()
    telegram.write(ME, "run porter")
    until(lambda: zoo.rows("SELECT 1 FROM runs WHERE soul = 'porter'"))
    telegram.is_refusing = True
    crash(zoo)
    (zoo.shared / "wiki/gate.md").write_text("Open.")
    until(lambda: zoo.rows("SELECT 1 FROM chat_outbox WHERE instr(text, 'The gate is open.')"))
    crash(zoo)
    telegram.is_refusing = False
    assert all_told(zoo, telegram).count("The gate is open.") == 1


def test_a_question_to_a_soul_that_is_stopped_meanwhile_is_answered_once_it_starts(zoo, model, telegram):
    ask_and_stall(model, telegram, "It was late.")
    zoo.cli("stop", "scribe")
    until(lambda: "scribe is now stopped. The request waits" in telegram.told(ME))
    exchange(telegram, "And the hay?", "zoo start scribe")
    zoo.cli("start", "scribe")
    assert all_told(zoo, telegram).count("It was late.") == 1


def test_unpairing_cancels_a_question_from_before_a_crash(zoo, model, telegram):
    ask_and_stall(model, telegram, Say(then="stall"))
    crash(zoo)
    until(lambda: len(model.requests) == 2)
    zoo.cli("gateway", "unpair", "telegram", ME)
    zoo.settle()
    questions = [run for run in zoo.runs("scribe") if run["kind"] == "question"]
    assert questions[-1]["outcome"] == "cancelled" and "cancelled" not in all_told(zoo, telegram)
