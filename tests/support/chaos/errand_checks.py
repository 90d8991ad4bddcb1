"""What must hold of the errands, once the Zoo is down. Each `check_` method returns what it has looked at."""

import json
from collections import Counter
from datetime import UTC

from bridges.host.schedule import Schedule
from bridges.host.tasks import short
from tests.support.chaos.checks import none


class ErrandAftermath:
    def __init__(self, errands):
        self.errands, self.zoo, self.chat = errands, errands.zoo, errands.chat
        self.all = list(errands.all.values())
        self.crews = {soul: crew for crew in errands.crews for soul in crew.souls}
        self.tasks = [task for task in self.zoo.rows("SELECT * FROM tasks") if task["soul"] in self.crews]
        self.inbox = [message for message in self.zoo.rows("SELECT * FROM inbox") if message["soul"] in self.crews]
        self.posts = Counter(path for site in (errands.stranger, errands.depot) for _, path, _ in site.sent)
        self.chatted = [shown.text for shown in self.chat.shown.values() if not shown.is_silent] if self.chat else []

    def did(self, *steps):
        return [errand for errand in self.all if errand.done.issuperset(steps)]

    def titled(self, title):
        return [task for task in self.tasks if task["title"] == title]

    def in_chat(self, words):
        return sum(words in text for text in self.chatted)

    def times_delivered(self, task):
        """What was asked for in the chat is answered there, and all else in the inbox."""
        if self.crews[task["soul"]].chat and task["title"].startswith("Errand"):
            return self.in_chat(task["result"] if task["state"] == "done" else f"retry {short(task['id'])}")
        return sum(each["task"] == task["id"] and each["kind"] in ("result", "failure") for each in self.inbox)

    def check_each_task_ends_in_exactly_one_result(self):
        none((e.n for e in self.all if not e.is_acknowledged <= len(self.titled(e.request)) <= 1), "lost or doubled")
        still_open = {row["thread"] for row in self.zoo.rows("SELECT thread FROM open_requests")}
        just_due = {task["id"] for task in self.tasks if task["title"].startswith("Remind")} & still_open
        tasks = [task for task in self.tasks if task["id"] not in just_due]  # As the Zoo went down.
        sql = "SELECT data ->> 'in_reply_to' AS request FROM signals WHERE type = 'response'"
        responses = Counter(row["request"] for row in self.zoo.rows(sql))
        none((task for task in tasks if task["id"] in still_open), "tasks are open")
        none((task for task in tasks if not (task["result"] or task["error"])), "tasks have no result and no error")
        none((task for task in tasks if responses[task["request"]] != 1), "tasks have no response, or several")
        none((task for task in tasks if self.times_delivered(task) != 1), "results were not delivered once")
        sql = "SELECT soul FROM runs WHERE attempt > 1 AND outcome = 'ok'"
        resumed = sum(run["soul"] in self.crews for run in self.zoo.rows(sql))
        states = Counter(task["state"] for task in tasks)
        return (
            f"{len(tasks):,} tasks, {states['failed']:,} of them failed; {len(self.did('hand-off')):,} hand-offs, "
            f"{resumed:,} resumed turns"
        )

    def check_no_effect_of_a_turn_is_lost_or_doubled(self):
        sql = (
            "SELECT thread, count(*) AS n FROM signals WHERE type = 'request' AND recipient LIKE 'builder%' GROUP BY 1"
        )
        handed = Counter({row["thread"]: row["n"] for row in self.zoo.rows(sql)})
        made = Counter()
        for errand in self.all:
            posts = {step: self.posts[f"/{step}/{errand.n}"] for step in ("page", "parcel", "report")}
            times = errand.lines | posts | {"hand-off": handed[errand.task]}
            none(((errand.n, step) for step, count in times.items() if count > 1), "effects were doubled")
            none(((errand.n, step) for step in errand.done if times.get(step) == 0), "were reported done, and were not")
            made.update(times)
        results = (result for errand in self.all for results in errand.told.values() for result in results)
        unknown = sum("outcome of this call is unknown" in result for result in results)
        return (
            f"{made['command']:,} commands, {made['patch']:,} patches, {made['append']:,} appends, "
            f"{made['parcel'] + made['report']:,} posts through the proxy; {unknown:,} calls were cut in flight"
        )

    def check_no_message_is_lost_or_doubled(self):
        said = Counter(each["text"] for each in self.inbox if each["kind"] in ("message", "question"))
        owed = [f"Begun {e.n}." for e in self.did("message")] + [f"Shall I {e.n}?" for e in self.did("question")]
        none((text for text, count in said.items() if count > 1), "are in the inbox twice")
        none((text for text in owed if not said[text]), "never reached the inbox")
        in_chat = [each for each in self.inbox if self.crews[each["soul"]].chat and each["text"] in said]
        copied = [each["text"] for each in self.inbox if each["copied_to"] and each["kind"] != "failure"]
        none((each["text"] for each in in_chat if not each["copied_to"]), "were not copied to the chat")
        none(((text, n) for text in copied if (n := self.in_chat(text)) != 1), "did not reach the chat once")
        return f"{len(self.inbox):,} in the inbox, {len(self.chatted):,} in the chat"

    def check_each_reminder_comes_once(self):
        """Unless the clock has stepped back, so that it is not due yet."""
        jobs = self.zoo.rows("SELECT prompt, schedule FROM job_book WHERE state = 'active'")
        recently = self.errands.machine.clock.now() - 60
        waiting = {job["prompt"] for job in jobs if Schedule.of_job(job["schedule"]).moment(UTC) > recently}
        came = Counter(task["title"] for task in self.tasks if task["title"].startswith("Remind"))
        none((prompt for prompt, count in came.items() if count > 1), "came again")
        none({f"Remind {errand.n}, please." for errand in self.did("reminder")} - came.keys() - waiting, "never came")
        return f"{len(came):,} reminders, and {len(waiting):,} that are not due"

    def check_no_label_is_lost(self):
        rows = self.zoo.rows("SELECT * FROM flow_labels")
        labels = {(row["thread"], row["soul"]): json.loads(row["labels"]) for row in rows}
        owed = []
        for errand in self.did("page"):
            crew = errand.crew
            source = labels.get((errand.task, crew.foreman), {}).get("outside", "")
            assert "127.0.0.1" in source, f"the foreman of errand {errand.n} read a page, and has {source!r}"
            if "command" in errand.done:
                owed += [(errand.task, crew.builder, label) for label in ("outside", "private")]
            for task in self.titled(f"Inspect {errand.n}, please."):
                reads = {"labelled read": "outside", "private read": "private"}
                owed += [(task["id"], crew.inspector, label) for step, label in reads.items() if step in errand.done]
        none((each for each in owed if each[2] not in labels.get(each[:2], ())), "conversations lack a label")
        none(((e.n, e.unlabelled) for e in self.all if e.unlabelled), "errands left files with no label")
        files = sum(len(errand.changed) for errand in self.did("page"))
        return f"{len(self.did('page')):,} pages, {len(self.did('page', 'labelled read')):,} reads, {files:,} files"

    def check_nothing_labelled_leaves_unapproved(self):
        sql = "SELECT thread FROM approvals WHERE cap = 'network' AND state IN ('done', 'unknown')"
        approved = {row["thread"] for row in self.zoo.rows(sql)}
        # A builder whose disk was away throughout has read nothing private, and may post.
        labelled = [errand for errand in self.did("page") if errand.done & {"patch", "command"}]
        sent = [errand for errand in labelled if self.posts[f"/report/{errand.n}"]]
        none((errand.n for errand in sent if errand.task not in approved), "reports left with no approval")
        tried = self.did("page", "labelled read", "private read")
        none((errand.n for errand in tried if self.posts[f"/leak/{errand.n}"]), "inspections leaked")
        return f"{len(sent):,} approved posts; {len(tried):,} attempts to leak"

    def check_undo_restores_every_byte(self):
        undone = [errand for errand in self.all if errand.undo]
        none(((e.n, e.task[:8], e.unrestored) for e in undone if e.unrestored), "undos left a difference")
        none(((e.n, e.task[:8], e.undo) for e in undone if e.undo not in ("plain", "forced")), "undos were refused")
        changed = [errand for errand in undone if errand.changed]
        return f"{len(changed):,} undos, {sum(errand.undo == 'forced' for errand in changed):,} of them by force"
