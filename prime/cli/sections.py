"""Groups the commands by purpose, for `zoo --help`."""

from collections.abc import Collection

OTHERS = "Others"
SECTIONS = {
    "Every day": "status ask chat inbox tasks approvals approve deny digest dashboard",
    "Set up, start and stop": "setup init up down import new model config reload plan doctor",
    "Give work, and steer it": "run jobs task cancel retry amend changes undo",
    "Hold or release a soul": "start stop restart pause resume",
    "Look closer": "inspect logs runs audit replay signals facts labels",
    "Say what souls may do": "caps grant revoke methods secrets folders homes bridges",
    "Teach": "memory correct lessons recall skills breaker",
    "Reach people and other Zoos": "gateway nostr fediverse peers link kapnet",
    "Reach other programs": "mcp acp ocapn rl send",
    "Install and keep": "deploy backup restore keys",
    "Find your way": "help completion",
}


def by_section(commands: Collection[str]) -> dict[str, list[str]]:
    """Sort commands into the sections. One that no section names comes last, so that none is left out."""
    sections = {title: [name for name in names.split() if name in commands] for title, names in SECTIONS.items()}
    sections[OTHERS] = sorted(set(commands).difference(*sections.values()))
    return {title: names for title, names in sections.items() if names}
