"""Turns the facts about keys, grants and the sandbox into findings."""

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal, NamedTuple, cast

from bridges.declare import APPROVED_BY_DEFAULT
from bridges.fleet.api import Holder, SandboxFacts, SecretSearch, Security
from bridges.host.authority import Scopes
from bridges.host.web_rules import READS, parse_rule
from souls.roster.markdown import counted

SEVERITIES = ("high", "medium", "low")
_OUTWARD = {"publish": "nostr_publish", "shell": "shell_run"}
_EVERYONE = {"*", "nostr", "fediverse", "kapnet"}
_EVERY_SOULS = {"inbox", "model", "skills"}


class Finding(NamedTuple):
    severity: Literal["high", "medium", "low"]
    check: str
    subject: str
    text: str

    @property
    def name(self) -> str:
        return f"{self.check} {self.subject}"


def examine(security: Security, holders: list[Holder]) -> list[Finding]:
    found = [*_keys(security), *_secrets(security["secrets"]), *_audit(security), *_sandbox(security["sandbox"])]
    for holder in holders:
        found += [*_wide(holder), *_unused(holder, security)]
    for denial in security["use"]["denials"]:
        text = f"{denial['soul']} was denied {counted(denial['count'], 'call')}. The last: {denial['detail']}"
        found.append(Finding("medium", "denials", f"{denial['soul']} {denial['cap']}", text))
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def idle_by_design(security: Security, holders: list[Holder]) -> list[str]:
    """List the unused grants that the roster or a preset gives. Some work will need them, so they are no findings."""
    idle = ((holder, _idle(holder, security)) for holder in holders)
    shipped = {holder["soul"]: [cap for cap in caps if _is_shipped(holder, cap)] for holder, caps in idle}
    return [f"{soul} ({', '.join(caps)})" for soul, caps in shipped.items() if caps]


def not_searched(search: SecretSearch) -> str:
    """Says what the search for secrets left out. Empty if it was whole."""
    if not search["missed"]:
        return ""
    return f"Not searched for secrets: {counted(search['missed'], 'path')}, such as {', '.join(search['some_missed'])}."


def _keys(security: Security) -> Iterator[Finding]:
    for file in security["open_files"]:
        fix = file.get("fix", "Run chmod 600 on it")  # A stored recording may have none.
        yield Finding("high", "key modes", file["path"], f"{file['path']} has mode {file['mode']}. {fix}.")


def _secrets(search: SecretSearch) -> Iterator[Finding]:
    for file in search["found"]:
        text = f"{file['path']} holds what looks like {file['sort']}. Remove it, and replace the secret."
        yield Finding("high", "secrets", file["path"], text)
    if text := not_searched(search):
        yield Finding("medium", "secrets", "", text)


def _audit(security: Security) -> Iterator[Finding]:
    if not security["audit"]["ok"]:
        text = f"The audit chain is broken: {security['audit']['fault']}. See `zoo audit --verify`."
        yield Finding("high", "audit chain", "", text)


def _sandbox(sandbox: SandboxFacts) -> Iterator[Finding]:
    if not sandbox["enforced"]:
        yield Finding("high", "sandbox", "off", "The sandbox is off. Start the Zoo without --no-sandbox.")
    elif not sandbox["landlock"]:
        yield Finding("low", "sandbox", "landlock", "The kernel has no Landlock, so the sandbox lacks its second wall.")
    if sandbox["root"]:
        yield Finding("medium", "sandbox", "root", "The Zoo runs as root. Run it as an ordinary user.")


def _wide(holder: Holder) -> Iterator[Finding]:
    soul, caps = holder["soul"], holder["caps"]
    texts = {
        f"{cap} unasked": f"{soul} uses {cap} without approval. Add it to souls.{soul}.caps.approve."
        for cap, method in _OUTWARD.items()
        if caps.get(cap) and not {cap, method} & set(holder["approve"]) and not _is_shipped_unasked(holder, cap)
    }
    for cap in ("web", "network"):
        rules, which = [parse_rule(entry) for entry in caps.get(cap, ())], "" if cap == "web" else f" by {cap}"
        if wide := [str(rule) for rule in rules if rule.path == "/*" and rule.method not in READS]:
            texts[f"any write{which}"] = (
                f"{soul} writes to every path without approval ({', '.join(wide)}). "
                f"Name the paths in souls.{soul}.caps.{cap}."
            )
    if public := [party for party in caps.get("trusted", ()) if party.partition(":")[0] in _EVERYONE]:
        texts["leak"] = (
            f"{soul} trusts {', '.join(public)}, where anyone writes and reads, so a stranger could talk it into "
            f"leaking. Name only parties that you control in souls.{soul}.caps.trusted."
        )
    elif trusted := caps.get("trusted"):
        text = f"{soul} sends private data to {', '.join(trusted)} unasked. That is safe while no stranger reads there."
        yield Finding("low", "open paths", soul, text)
    written = sorted(root for root in ("wiki", "store") if caps.get("files", {}).get(root) == "rw")
    if written and not _is_shipped(holder, "files"):
        texts["writes all"] = (
            f"{soul} may write the whole {' and '.join(written)}. Grant only the folders that it needs."
        )
    for subject, text in texts.items():
        yield Finding("medium", "wide grants", f"{soul} {subject}", text)
    if "*" in caps.get("ask", ()) and not _is_shipped(holder, "ask"):
        who, table = ("A file dropped in shared-rw", soul) if soul == "local" else (soul, f"souls.{soul}")
        text = f"{who} may ask every soul, and so borrow what they hold. Name the souls in {table}.caps.ask."
        yield Finding("low", "wide grants", f"{soul} asks all", text)


def _unused(holder: Holder, security: Security) -> Iterator[Finding]:
    soul = holder["soul"]
    for cap in _idle(holder, security):
        if not _is_shipped(holder, cap):
            text = f"{soul} has not used {cap}: `zoo revoke {soul} {cap}`"
            yield Finding("low", "unused grants", f"{soul} {cap}", text)


def _idle(holder: Holder, security: Security) -> list[str]:
    """List unused grants. A shell uses folders with no call, dropped files make none, and Warden is about to write."""
    soul = holder["soul"]
    called = {use["cap"] for use in security["use"]["used"] if use["soul"] == soul} | _EVERY_SOULS | {"trusted"}
    called |= {"files"} if "shell" in called or soul == "warden" else set()
    return [] if soul == "local" else sorted(holder["caps"].keys() - called)


def _is_shipped(holder: Holder, cap: str) -> bool:
    return bool(holder["caps"][cap] == _shipped(holder).get(cap))


def _is_shipped_unasked(holder: Holder, cap: str) -> bool:
    return _is_shipped(holder, cap) and cap not in _shipped(holder).get("approve", APPROVED_BY_DEFAULT)


def _shipped(holder: Holder) -> Scopes:
    """Give the `[caps]` that the roster has for this soul, or else those of the preset that its role names."""
    soul, role = holder["soul"], holder.get("role", "")  # A stored recording may have none.
    if text := _files("roster").get(soul):
        return cast(Scopes, tomllib.loads(text)["caps"])
    preset = Template(_files("presets").get(role, "[caps]"))
    return cast(Scopes, tomllib.loads(preset.safe_substitute(name=soul))["caps"])


@cache
def _files(folder: str) -> dict[str, str]:
    return {file.parent.name: file.read_text() for file in Path(__file__).parents[2].glob(f"{folder}/*/soul.toml")}
