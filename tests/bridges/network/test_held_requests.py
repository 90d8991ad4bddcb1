"""The requests of a command whose conversation has both labels."""

from bridges.host import fetch
from bus.labels import Labels, private

CANARY = "canary-7f3a91"
BOTH = Labels("example.org", "wiki/plans.md")


def test_held_requests_become_one_approval_and_nothing_is_looked_up_or_dialled(box, monkeypatch):
    looked_up, resolve = [], fetch.resolve
    monkeypatch.setattr(fetch, "resolve", lambda host: looked_up.append(host) or resolve(host))
    box.hold("*.test")
    box.run.seen.add(BOTH)
    said = box.sh(f"for n in 1 2 3; do curl -s https://{CANARY}.test/$n; done; getent hosts {CANARY}.test || true")
    (waiting,) = box.pending()
    assert said.count("Zoo proxy") == 3 and f"as approval {waiting['id']}." in said and "wiki/plans.md" in said
    assert waiting["party"] == f"{CANARY}.test" and not looked_up


def test_a_yes_for_the_task_lets_a_command_go_on_to_that_host_alone(box):
    box.hold("forge.test", "pkg.test")
    box.run.seen.add(BOTH)
    box.gate.flow.store.allow("task", "forge.test", 0)
    assert "approval" not in box.sh("curl -s https://forge.test/a https://forge.test/b")
    assert len(box.audited("call")) == 2 and not box.pending()
    assert "approval" in box.sh("curl -s https://pkg.test/a")


def test_a_request_that_passes_once_carries_only_what_was_shown(box, monkeypatch):
    from bridges.network.upstream import Upstream

    sent, ask = [], Upstream.ask
    monkeypatch.setattr(Upstream, "ask", lambda self, head, body: sent.append(head) or ask(self, head, body))
    box.run.seen.add(BOTH)
    box.sh("curl -s https://pkg.test/a")
    box.approve()
    assert "approval" not in box.sh(f"curl -s -A {CANARY} -e {CANARY} https://pkg.test/a")
    assert len(sent) == 1 and CANARY not in str(list(sent[0].headers))


def test_the_query_of_a_post_that_only_reads_is_shown(box):
    box.run.seen.add(BOTH)
    box.sh(f"""curl -s https://pkg.test/graphql -H content-type:application/json -d '{{"query": "{{ {CANARY} }}"}}'""")
    assert CANARY in box.pending()[0]["detail"]


def test_a_request_labels_its_conversation_unless_the_host_is_trusted(box):
    box.grants.configure({"coder": {"network": ["forge.test", "pkg.test", "127.0.0.1"], "trusted": ["forge.test"]}})
    box.run.seen.add(private("wiki/plans.md"))
    box.sh("curl -s https://forge.test/a")
    assert not box.run.seen.labels.outside
    box.sh("curl -s https://pkg.test/a https://forge.test/b")
    assert box.run.seen.labels.outside == "pkg.test" and not box.pending()
