"""Information flow: labels each conversation by what it has read, and holds the calls that could leak.

docs/flow.md explains the labels `outside` and `private`, and `bridges.changes.marks` has the rules for files.

Other things carry labels as follows:

- A signal, a response, a fact with the notice of its coming or going, a todo list, and the choices of a question have
  those of the conversation that made them. The names of memories are `private`.
- A helper and an approved call have those of their conversation, which also gains all that they read.
- An MCP program has those of its files, and if it is offline those of its callers.
- A duty's `memory` has those of the run that last changed it. A question gains them only if its code uses the memory.
- A memory is `private`, and so is a `MEMORY.md` that is not blank. No memory or skill is `outside`, because the
  operator has approved each one that such a conversation saved.
- A lesson is `private` while one soul alone has it, and has no label once shared. Another fleet's is `outside`.
- A review, and a lesson that it proposed, have those of the reviewed conversation.
- A skill that a soul wrote is `private` if its conversation was. Every run of that soul then is too, since its
  commands can read the skill.
- A soul's own job has those of the conversations that worded it. One that the operator asked for is also `private` to
  any run but its own.
- `session_search` gives those of each conversation that it quotes, and `private` for any but the current one.
- An attached or embedded file is `private`. A forwarded chat message is `outside` too, as is a quoted one that the
  operator did not write.
- What the holder of an export writes or sends is `outside`. So are a foreign object's answer, the braid and a poll.
- An error, alert, denial or dead letter that `fleet` quotes, and an alert's broadcast, have those of whoever worded
  them. Withheld text has none, nor has `fleet_directory`, by which Courier routes.
- A `task_complete` with a summary or names of files has those of its run, and `private` if that was a conversation.
- A step of an RL episode has both.

With both labels, the ways out to an untrusted party behave as follows:

- `web`: only a GET of a known URL, with no header or body, is free. A redirect from a trusted or allowed host to a
  stranger's unknown URL is not followed.
- A command: each request waits, before any name is looked up.
- The browser: clicks, scrolling, keys such as Enter and Tab, and a page's own requests are free. A browser that was
  given the soul's words, or has visited a trusted host, loads nothing more from other strangers. Navigating to one
  starts a fresh browser, without the task's cookies.
- A reply: streaming to a guest stops at the first private read, and the reply or error waits for one approval.
"""
