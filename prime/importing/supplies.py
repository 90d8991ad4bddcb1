"""Offers a soul what its skills and jobs had in Hermes: their variables, their tokens, and their hosts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from pydantic import TypeAdapter, ValidationError

from bridges.authority.credentials import Credential, origin_of, pools_in
from bridges.shell.settings import Value, Variable
from bridges.skills.wants import Wants
from prime.importing.config import is_secret
from prime.importing.jobs import is_like
from prime.importing.profile import Profile
from prime.importing.soul import SECRETS, Grant, Target
from zoolib.errors import ZooError

_NAMED = re.compile(r"[A-Z][A-Z0-9_]*")  # Only such a secret gives commands a placeholder.
_ENV = TypeAdapter(dict[Variable, Value])


def offer(to: Target, profile: Profile, *, has_commands: bool) -> list[Grant]:
    """Give the grants that the soul lacks. A variable that one of them carries no longer counts as left."""
    users = {what: wants for each in profile.jobs for what, wants in profile.uses.of_job(each.job).items()}
    users |= {f"the skill {skill.name}": skill.wants for skill in profile.uses.skills}
    for_commands = [*_variables(to, profile, users), *_tokens(to, profile, users)] if has_commands else []
    return [*for_commands, *_hosts(to, profile)]


def _variables(to: Target, profile: Profile, users: dict[str, Wants]) -> Iterator[Grant]:
    held, new = soul.env if (soul := to.settings.souls.get(to.soul)) else {}, dict[str, str]()
    for name in dict.fromkeys(name for wants in users.values() for name in wants.variables):
        if (value := profile.uses.environment.get(name)) and not is_secret(name, value) and name != "HERMES_HOME":
            with suppress(ValidationError):
                new |= {} if name in held else _ENV.validate_python({name: value})
                profile.left.pop(f".env: {name}", None)
    if new:
        meaning = f"its commands get, and its model can read, {', '.join(new)} of .env"
        yield Grant(("souls", to.soul, "env"), held | new, meaning)


def _tokens(to: Target, profile: Profile, users: dict[str, Wants]) -> Iterator[Grant]:
    """Offer each token for the first host that it is sent to. A model's key or a bot's goes with no command."""
    environment = profile.uses.environment
    barred = {secret for chat in profile.chats.values() for secret in chat.secrets.values()}
    barred |= {key for pool in profile.model.keys.values() for key in pool} if profile.model else set()
    stored = pools_in(to.store.read())
    barred |= {key for credential, pool in stored.items() if credential.cap != "web" for key in pool}
    held = [each for each in stored if (each.cap, each.soul) == ("web", to.soul)]
    for what, wants in users.items():
        for name, token in wants.tokens.items():
            origin, secret = origin_of(wants.origin_for(name, environment)), environment.get(name)
            if not (origin and token.form and secret and _NAMED.fullmatch(name)) or secret in barred:
                continue
            with suppress(ZooError):
                credential = Credential(f"{name}.{to.soul}", origin, "web", to.soul, token.form)
                credential.entries([secret])  # It refuses what no header can hold.
                if not any(each.variable == name or each.origin == origin for each in held):
                    held.append(credential)
                    meaning = f"Prime adds {name} to its requests to {origin}, for {what}"
                    yield Grant((SECRETS, "token"), asdict(credential), meaning)
                if any(each.variable == name for each in held):
                    profile.left.pop(f".env: {name}", None)


def _hosts(to: Target, profile: Profile) -> Iterator[Grant]:
    """Offer each job the hosts that it names. With memories in its prompt, it would else wait at every run."""
    jobs, new = list(to.jobs), dict[str, None]()
    for each in profile.jobs:
        for place, job in enumerate(jobs):
            if is_like(each.job, job) and not job.hosts and (found := profile.uses.hosts_of(job)):
                jobs[place] = job.model_copy(update={"hosts": found})
                new |= dict.fromkeys(found)
    if new:
        meaning = f"each job may ask the hosts that it names, also after a stranger's page: {', '.join(new)}"
        yield Grant(("souls", to.soul, "jobs"), [job.model_dump(exclude_defaults=True) for job in jobs], meaning)
