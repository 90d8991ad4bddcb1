"""Each hook does what its name says. tests/bridges/learning has them at work in a real Zoo."""

import pytest

from souls import hooks
from souls.recording import Cancelled
from souls.turn_state import TurnState
from zoolib.errors import ZooError

EMPTY = {
    "orders": "",
    "manifests": {},
    "memories": [],
    "facts": [],
    "hot": [],
    "related": [],
    "in_force": [],
    "correction": None,
    "stuck": False,
    "strict": False,
    "lesson_tokens": 100,
}


def lesson(id, text="Use UTC."):
    return {"id": id, "text": text, "source": "the operator", "own": True}


def earlier(notes=None):
    return [{"role": "user", "content": "Hello.", "notes": notes or {}}, {"role": "assistant", "content": "Hi."}]


@pytest.fixture
def take(monkeypatch):
    """Take a turn with one hook alone, so that no other can do its job."""

    def take(hook, history=(), *, turn=None, ends=None, **briefing):
        monkeypatch.setattr(hooks, "HOOKS", (hook,))
        with hooks.around(EMPTY | briefing, state := TurnState(list(history), **turn or {})):
            vars(state).update(ends or {})
        return state

    return take


def test_the_hooks_that_run_are_the_eleven_of_the_manual():
    names = """session_rules manifest_context correction_detector learning_sync learning_verifier bank_lookup
        injection_history circuit_breaker inbox_enforcer acp_metrics spec_validator"""
    assert sorted(hook.__name__ for hook in hooks.HOOKS) == sorted(names.split())


def test_session_rules_gives_the_orders_once_and_then_reminds(take):
    first = take(hooks.session_rules, orders="Be brief.").lasting
    assert "Be brief." in first["orders"]
    assert take(hooks.session_rules, earlier(first), orders="Be brief.").lasting == {"reminder": hooks.REMINDER}


def test_manifest_context_quotes_a_manifest_as_untrusted(take):
    (note,) = take(hooks.manifest_context, manifests={"m.yaml": "name: site"}).lasting.values()
    assert '<untrusted source="m.yaml">\nname: site\n' in note


@pytest.mark.parametrize(
    ("text", "history", "kept", "is_told"),
    [
        ("That's wrong, it was Tuesday.", earlier(), None, True),
        ("No, use the other file.", earlier(), None, True),
        ("That's wrong, it was Tuesday.", [], None, False),
        ('She said "that\'s wrong". Why?', earlier(), None, False),
        ("Thanks. And tomorrow?", earlier(), None, False),
        ("No, use UTC.", earlier(), lesson("p-1"), False),
    ],
)
def test_correction_detector_finds_a_correction_that_made_no_lesson(take, text, history, kept, is_told):
    turn = take(hooks.correction_detector, history, turn={"operator_text": text}, correction=kept)
    assert turn.passing == ([hooks.CORRECTED] if is_told else [])


def test_learning_verifier_notices_a_repeated_correction_and_one_that_was_not_filed(take):
    turn = take(hooks.learning_verifier, correction={"is_filed": False, "missed": True, "strikes": 2})
    assert "2 times" in turn.passing[0] and turn.report.correction_unfiled
    turn = take(hooks.learning_verifier, correction={"is_filed": True, "missed": False, "strikes": 1})
    assert not turn.passing and not turn.report.correction_unfiled


def test_learning_sync_adds_hot_lessons_and_takes_retracted_ones_out(take):
    history = earlier({"lesson:kept": "a", "lesson:retracted": "b", "orders": "c"})
    turn = take(hooks.learning_sync, history, hot=[lesson("hot")], in_force=["kept"])
    assert list(turn.earlier_notes()) == ["lesson:kept", "orders"] and list(turn.lasting) == ["lesson:hot"]


def test_bank_lookup_adds_the_related_lessons_that_fit_their_budget(take):
    turn = take(hooks.bank_lookup, related=[lesson("a"), lesson("long", "word " * 100), lesson("b")])
    assert list(turn.lasting) == ["lesson:a", "lesson:b"]


def test_injection_history_lets_a_lesson_in_once_and_reports_it(take):
    lasting = {"lesson:old": "a", "lesson:new": "b"}
    turn = take(hooks.injection_history, earlier({"lesson:old": "a"}), turn={"lasting": lasting})
    assert list(turn.lasting) == ["lesson:new"] and turn.report.lessons == ["new"]


def test_circuit_breaker_leaves_only_the_orders_and_counts_real_failures(take):
    notes = {"lasting": {"orders": "a", "lesson:1": "b"}}
    turn = take(hooks.circuit_breaker, turn=notes, ends={"failure": ZooError("broke")}, stuck=True)
    assert (turn.lasting, turn.passing, turn.report.is_stuck) == ({"orders": "a"}, [hooks.BREAKER_NOTICE], True)
    assert not take(hooks.circuit_breaker, ends={"failure": Cancelled("stopped")}).report.is_stuck


def test_inbox_enforcer_reports_mentions_outside_code_and_citations(take):
    report = take(hooks.inbox_enforcer, ends={"reply": "@Scribe has it [inbox:abcdef12], `@sage` not."}).report
    assert (report.mentions, report.citations) == (["scribe"], ["abcdef12"])


def test_acp_metrics_counts_tool_calls_and_their_errors(take):
    added = [{"role": "tool", "content": content} for content in ("fine", '{"error": "no"}')]
    report = take(hooks.acp_metrics, ends={"added": added, "reply": "Which?"}).report
    assert (report.outcome, report.tool_calls, report.tool_errors, report.awaits_answer) == ("ok", 2, 1, True)


@pytest.mark.parametrize("text", ["name: [a]", "name: [", "just words"])
def test_spec_validator_warns_of_a_bad_manifest_or_when_strict_fails_the_turn(take, text):
    turn = take(hooks.spec_validator, manifests={"m.yaml": text})
    assert "m.yaml breaks its schema" in turn.report.warnings[0] and turn.failure is None
    assert "STRICT" in str(take(hooks.spec_validator, manifests={"m.yaml": text}, strict=True).failure)


def test_only_the_operators_own_correction_is_pointed_out_to_the_model(zoo, model):
    thread = zoo.ask("scribe", "Which day was it?")["thread"]
    zoo.call("ask", soul="scribe", text="That's wrong, it was Tuesday.", thread=thread)
    assert hooks.CORRECTED in model.requests[-1].last
    duty = """
        def on_request(work, signal):
            return work.converse(signal | {"by_operator": False})
        """
    zoo.add_soul("relay", duty)
    thread = zoo.ask("relay", "Which day was it?")["thread"]
    zoo.call("ask", soul="relay", text="That's wrong, it was Tuesday.", thread=thread)
    assert "Tuesday" in model.requests[-1].last and hooks.CORRECTED not in model.requests[-1].last
