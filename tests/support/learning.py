"""Reads what the hooks leave behind."""

import json
from contextlib import suppress


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def foreign(id, solution, **more):
    """A pattern as another fleet writes it."""
    common = {"uuid": f"uuid-{id}", "agent": "atlas", "harness": "other", "clan": "north", "ts": "2026-01-05T10:00:00Z"}
    rest = {
        "source_ts": "2026-01-05 10:00",
        "category": "correction",
        "title": solution[:40],
        "problem": "",
        "tags": [],
    }
    return {"id": id, **common, **rest, "solution": solution, "status": "active", "supersedes": None} | more


def append(path, *lines):
    with path.open("a") as file:
        file.writelines(line if isinstance(line, str) else json.dumps(line) + "\n" for line in lines)


def prompt_of(zoo, model, soul, text, **params):
    """All that the model is sent first in the turn, when the operator says this."""
    before = len(model.requests)
    run = zoo.ask(soul, text, **params)
    assert run["outcome"] == "ok", run
    first = next(request for request in model.requests[before:] if request.is_from(soul))
    return "\n".join(message.get("content") or "" for message in first["messages"])


def holding(folder, word):
    """The files beneath a folder in which a word lies."""
    found = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A running Zoo replaces its files.
            found += [path] if path.is_file() and word.encode() in path.read_bytes() else []
    return found
