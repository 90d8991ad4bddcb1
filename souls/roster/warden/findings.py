"""Turns the facts about keys, grants and the sandbox into findings. No I/O."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from souls.roster.markdown import counted

SEVERITIES = ("high", "medium", "low")
_OUTWARD = {"publish": "nostr_publish", "shell": "shell_run"}

Facts = dict[str, Any]


class Finding(NamedTuple):
    severity: Literal["high", "medium", "low"]
    check: str
    subject: str
    text: str

    @property
    def name(self) -> str:
        return f"{self.check} {self.subject}"


def examine(security: Facts, holders: list[Facts]) -> list[Finding]:
    found = [*_keys(security), *_secrets(security["secrets"]), *_audit(security), *_sandbox(security["sandbox"])]
    for holder in holders:
        found += [*_wide(holder), *_unused(holder, security["use"]["used"])]
    for denial in security["use"]["denials"]:
        text = f"{denial['soul']} was denied {counted(denial['count'], 'call')}. The last: {denial['detail']}"
        found.append(Finding("medium", "denials", f"{denial['soul']} {denial['cap']}", text))
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))


def _keys(security: Facts) -> Iterator[Finding]:
    for file in security["open_files"]:
        yield Finding(
            "high", "key modes", file["path"], f"{file['path']} has mode {file['mode']}. Run chmod 600 on it."
        )


def _secrets(search: Facts) -> Iterator[Finding]:
    for file in search["found"]:
        text = f"{file['path']} holds what looks like {file['sort']}. Remove it, and replace the secret."
        yield Finding("high", "secrets", file["path"], text)
    if missed := search["files"] - search["looked_at"]:
        yield Finding("low", "secrets", "", f"Not searched, being old or unreadable: {counted(missed, 'shared file')}.")


def _audit(security: Facts) -> Iterator[Finding]:
    if not security["audit"]["ok"]:
        text = f"The audit chain is broken: {security['audit']['fault']}. See `zoo audit --verify`."
        yield Finding("high", "audit chain", "", text)


def _sandbox(sandbox: Facts) -> Iterator[Finding]:
    if not sandbox["enforced"]:
        yield Finding("high", "sandbox", "off", "The sandbox is off. Start the Zoo without --no-sandbox.")
    elif not sandbox["landlock"]:
        yield Finding("low", "sandbox", "landlock", "The kernel has no Landlock, so the sandbox lacks its second wall.")
    if sandbox["root"]:
        yield Finding("medium", "sandbox", "root", "The Zoo runs as root. Run it as an ordinary user.")


def _wide(holder: Facts) -> Iterator[Finding]:
    soul, caps = holder["soul"], holder["caps"]
    texts = {
        f"{cap} unasked": f"{soul} uses {cap} without approval. Add it to souls.{soul}.caps.approve."
        for cap, method in _OUTWARD.items()
        if caps.get(cap) and not {cap, method} & set(holder["approve"])
    }
    if any(host.partition(":")[0] == "*" for host in caps.get("web", ())):
        texts["any host"] = f"{soul} may reach every public host. Name the hosts in souls.{soul}.caps.web."
    if caps.get("web") and (whole := sorted({"wiki", "store"} & set(caps.get("files", ())))):
        texts["leak"] = (
            f"{soul} reads the whole {' and '.join(whole)} and holds web, so a page could talk it into leaking."
        )
    for subject, text in texts.items():
        yield Finding("medium", "wide grants", f"{soul} {subject}", text)
    if "*" in caps.get("ask", ()):
        text = f"{soul} may ask every soul, and so borrow what they hold. See `zoo caps`."
        yield Finding("low", "wide grants", f"{soul} asks all", text)


def _unused(holder: Facts, used: list[Facts]) -> Iterator[Finding]:
    """A quiet soul calls no model by design, a shell uses folders with no call, and dropped files make none."""
    soul = holder["soul"]
    called = {"model", *(use["cap"] for use in used if use["soul"] == soul)}
    unused = holder["caps"].keys() - called - ({"files"} if "shell" in called else set())
    for cap in sorted(unused) if soul != "local" else ():
        yield Finding("low", "unused grants", f"{soul} {cap}", f"{soul} has not used {cap}: `zoo revoke {soul} {cap}`")
