"""One turn of the real Hermes agent. Hermes runs the loop and the tools, and the turn keeps what was really said."""

import contextlib
import io
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

from hermes_cli.plugins import PluginContext, PluginManifest, get_plugin_manager
from run_agent import AIAgent
from tools.registry import registry

from bridges.access import Access
from bridges.host.messages import Briefing, HelperBriefing, Json, is_for_soul
from bridges.host.operations import (
    CONVERSATION_SEARCH,
    LACKS,
    MethodCall,
)
from souls import context, hooks
from souls.context import Conversation
from souls.hermes import fitting
from souls.hermes.model import Model
from souls.hermes.provider import QUIET_AGENT, for_any_grammar, readable
from souls.messages import FunctionCall, Message, OfferedTool, Tool
from souls.powers import Powers
from souls.recording import Cancelled
from souls.toolbox import Toolbox, soul_tools
from souls.turn_state import TurnState
from souls.untrusted import RULES, defuse, restore
from zoolib.errors import Denied, ZooError
from zoolib.text import one_line, to_json

TOOLSET = "zoo"
# Hermes' loop knows each tool by its name and this. Under the bare name it would run its own `todo`, `memory`,
# `clarify`, `session_search` and `delegate_task`, describe `execute_code` anew, and look on its disk after a `patch`.
_ALIAS = "_"
_ASK_FOR_IT = " (if you lack a folder, a host or a tool, request_access asks for it)"
_UNRUN = "not run: the arguments of a call were no JSON object, or the turn ended first"
_SEARCH: Tool = {
    "name": context.SEARCH_TOOL,
    "description": "Search all that was said in this conversation, also what was compacted away.",
    "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
}


@dataclass(kw_only=True)
class Turn(TurnState):
    """Takes one prompt to its reply. The hooks run around a soul's turn, and not around a helper's."""

    briefing: Briefing | HelperBriefing
    powers: Powers
    toolbox: Toolbox

    def __post_init__(self) -> None:
        _hermes()  # Its seams come before any agent.
        self.model = Model(self.powers, self.briefing, self.report)
        self.conversation = Conversation(self.history)
        rules = f"{RULES}\n{hooks.INBOX_RULE}" if "signal_send" in self.toolbox.offered else RULES
        self.system = f"{self.briefing['persona']}\n\n{rules}"

    def take(self, prompt: str, images: list[str] | None = None) -> None:
        """Take the turn, and set `reply` or `failure`."""
        if not is_for_soul(self.briefing):
            self._take(prompt, images)
            return
        if self.toolbox.offered:
            self.toolbox.add(_SEARCH, partial(self.powers.service, CONVERSATION_SEARCH))
        with hooks.around(self.briefing, self):
            self._take(prompt, images)

    def _take(self, prompt: str, images: list[str] | None) -> None:
        if is_for_soul(self.briefing) and context.TODO_TOOL in self.toolbox.offered:
            self.lasting |= context.open_steps(self.briefing.get("todos", []))  # A stored recording may have none.
        self.lasting |= self.time_note(0)
        notes = [*self.lasting.values(), *self.passing]
        first: Message = {"role": "user", "content": prompt}
        self.added.append(first | {"api_content": "\n\n".join([prompt, *notes])} if notes else first)
        self.conversation.turn.append(kept := first.copy())
        if self.lasting:
            kept["notes"] = self.lasting
        if images:
            kept["images"] = images
        if self.failure is None:
            with contextlib.redirect_stdout(io.StringIO()):  # Quiet mode still prints.
                _hermes().run(self, prompt)
        for message in self.conversation.turn:
            message.pop("images", None)  # A tool can show one again.

    def time_note(self, replies: int) -> dict[str, str]:
        """Give the note that tells the time after so many replies, if one is due.

        It stays with its message. In the system prompt it would change the start of every later request.
        """
        time = self.briefing.get("times", {}).get(str(replies))  # A stored recording may have none.
        return {context.TIME_KEY: f"[It is now {time}.]"} if time else {}

    def say(self, message: Message) -> None:
        """Add a message to the conversation, where it may be shortened later, and as it came to the transcript."""
        self.conversation.turn.append(message)
        self.added.append(shown := message.copy())
        shown.pop("model", None)
        shown.pop("state", None)
        shown.pop("images", None)


class _Hermes:
    """Runs turns in Hermes. Hermes keeps its tools and hooks in globals, so there is one of these in a process.

    Its own list of messages is only a way to run tools: it trims and redacts what is in it, and adds words of its own.
    """

    def __init__(self) -> None:
        self.turn: Turn
        self.agent: Any = None
        self._tools: list[Tool] = []
        self._defined: list[Tool] = []  # Those of the latest turn, which may have had none.
        self._definitions: list[OfferedTool] = []  # The same, as a model is offered them.
        self._seen: list[Message] = []
        fitting.fit(self._next_reply, self._unknown, self._exhausted)
        PluginContext(PluginManifest(name=TOOLSET), get_plugin_manager()).register_hook("pre_api_request", self._see)

    def run(self, turn: Turn, prompt: str) -> None:
        self.turn = turn
        tools = [schema | {"name": name + _ALIAS} for name, schema in sorted(turn.toolbox.schemas.items())]
        self._register(tools)
        self.agent = AIAgent(
            base_url="http://bridge.invalid/v1",
            provider="custom",
            model="zoo",
            enabled_toolsets=[TOOLSET] if tools else [],
            max_iterations=turn.powers.max_iterations,
            tool_delay=0,
            **QUIET_AGENT,
        )
        try:
            if self.agent.valid_tool_names != {tool["name"] for tool in tools}:
                raise ZooError(f"Hermes offers other tools than ours: {sorted(self.agent.valid_tool_names)}")
            if tools != self._defined:
                self._definitions, self._defined = for_any_grammar(self.agent.tools), tools
                for definition in self._definitions:
                    definition["function"]["name"] = definition["function"]["name"].removesuffix(_ALIAS)
            self._conclude(self.agent.run_conversation(prompt))
        finally:
            agent, self.agent, self._seen = self.agent, None, []
            agent.close()

    def _conclude(self, result: Json) -> None:
        turn, self._seen = self.turn, result.get("messages") or []
        self._take_results()
        if result.get("interrupted"):  # Such a turn also counts as completed.
            turn.failure = turn.failure or Cancelled("the run was cancelled")
        elif not turn.reply:
            why = one_line(str(result.get("error") or result.get("turn_exit_reason")), 300)
            turn.failure = turn.failure or ZooError(f"the model gave no usable answer: {why}")

    def _register(self, tools: list[Tool]) -> None:
        if tools and tools != self._tools:
            for tool in self._tools:
                registry.deregister(tool["name"])
            for tool in tools:
                registry.register(tool["name"], TOOLSET, tool, partial(self._use, tool["name"]))
            self._tools = tools

    def _use(self, alias: str, arguments: object, **_: object) -> str:
        try:
            result = self.turn.toolbox.call(alias.removesuffix(_ALIAS), restore(arguments))
        except ZooError as error:
            self.turn.powers.tell_failed(alias.removesuffix(_ALIAS), str(error))
            is_refusal = isinstance(error, Denied) and alias != Access.request_access.__name__ + _ALIAS
            result = {"error": f"{error.kind}: {error}{self._way_on() if is_refusal else ''}"}
        return defuse(result if isinstance(result, str) else to_json(result))

    def _unknown(self, alias: str) -> str:
        """Answer a call of a tool that the turn lacks, and report the method behind it, for the audit log."""
        name, powers = alias.removesuffix(_ALIAS), self.turn.powers
        needs = soul_tools()[name].needs if name in soul_tools() else ()
        lacked, why = next((need for need in needs if need not in powers.methods), name), ""
        try:
            powers.service(LACKS, MethodCall(method=lacked, arguments=None))
        except ZooError as refusal:
            why = f" ({refusal})" if needs else ""
        names = ", ".join(tool["function"]["name"] for tool in self._offered())
        return defuse(
            f"Tool '{name[:80]}' does not exist{why}{self._way_on() if needs else ''}. Available tools: {names}"
        )

    def _way_on(self) -> str:
        """Give the words that follow a refusal, for a model that can ask for what it lacks."""
        return _ASK_FOR_IT if self.turn.toolbox.holds(Access.request_access) else ""

    def _see(self, conversation_history: list[Message], **_: object) -> None:
        self._seen = conversation_history

    def _take_results(self) -> None:
        """Add the results of the latest calls. Hermes runs equal calls once, and answers none of a garbled batch."""
        turn, last = self.turn, self.turn.conversation.turn[-1]
        results = {message["tool_call_id"]: message["content"] for message in self._seen if message["role"] == "tool"}
        calls = [(call["id"], call["function"]) for call in last.get("tool_calls", ())]
        for id, function in calls:
            same = [
                other
                for other, its in calls
                if _arguments(its) == _arguments(function) and its["name"] == function["name"]
            ]
            content = next((results[other] for other in (id, *same) if other in results), None)
            if content is None:
                turn.powers.tell_failed(function["name"], _UNRUN)
                content = f'{{"error": "{_UNRUN}"}}'
            turn.say(
                {
                    "role": "tool",
                    "name": function["name"],
                    "tool_call_id": id,
                    "content": content,
                    "model": last["model"],
                }
            )
        if turn.toolbox.images:
            turn.conversation.turn[-1]["images"], turn.toolbox.images = turn.toolbox.images, []

    def _next_reply(self) -> object:
        """Give Hermes the model's next reply. Prime owns retries, so the first failure ends the turn."""
        turn = self.turn
        try:
            if turn.failure is None:
                self._take_results()
                said = turn.conversation.turn
                if len(said) > 1 and (note := turn.time_note(sum(each["role"] == "assistant" for each in said))):
                    said[-1]["notes"] = note
                message = turn.model.reply(turn.system, turn.conversation, self._offered, turn.passing)
                turn.say(message)
                turn.reply = "" if message.get("tool_calls") else message["content"].strip()
                return _for_the_loop(message)
        except ZooError as error:
            turn.failure = error
        self.agent.interrupt()
        raise InterruptedError

    def _offered(self) -> list[OfferedTool]:
        names = self.turn.toolbox.offered - (set() if self.turn.conversation.is_compacted else {context.SEARCH_TOOL})
        return [tool for tool in self._definitions if tool["function"]["name"] in names]

    def _exhausted(self) -> str:
        most = self.agent.max_iterations
        self.turn.failure = ZooError(f"ran out of iterations after {most} model calls; see max_iterations")
        return str(self.turn.failure)


_hermes = cache(_Hermes)


def _arguments(function: FunctionCall) -> str:
    """Give a call's arguments to Hermes. Garbled ones stay so, but not in a way that it takes for a cut reply."""
    return readable(function["arguments"]) or "{garbled}"


def _for_the_loop(message: Message) -> object:
    """Build a chat completion with the reply's calls, and without its text, which Hermes would second-guess."""
    calls = [
        SimpleNamespace(
            id=c["id"],
            function=SimpleNamespace(name=c["function"]["name"] + _ALIAS, arguments=_arguments(c["function"])),
        )
        for c in message.get("tool_calls", ())
    ]
    reply = SimpleNamespace(content=None if calls else "Answered.", tool_calls=calls)
    return SimpleNamespace(choices=[SimpleNamespace(message=reply, finish_reason="tool_calls" if calls else "stop")])


def interrupt() -> None:
    """Interrupt the turn in progress. Any thread may call this."""
    if agent := _hermes().agent:
        agent.interrupt()
