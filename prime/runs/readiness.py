"""Says what a job of zoo.toml still lacks. It runs only once that is nothing."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse
from typing import Any

from bridges.authority.credentials import Credential, origin_of, pools_in
from bridges.files.scope import mode_of
from bridges.gateway.platforms import PLATFORMS
from bridges.gateway.store import paired_platforms
from bridges.host.paths import Home, Roots
from bridges.mcp.catalog import approved_tools
from bridges.model.catalog import look_up
from bridges.model.keys import MODEL
from bridges.model.login_flows import FLOWS
from bridges.schedule.api import ShownJob
from bridges.schedule.job import Job, WrittenJob, with_states
from bridges.schedule.store import GRACE_SECONDS, JobStore
from bridges.shell import scripts
from bridges.skills.service import SkillLibrary
from prime.home.losses import require_whole
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.database import Database


@dataclass(eq=False)
class Readiness:
    settings: Callable[[], Settings]
    roots: Roots
    db: Database | None  # None before the first start.
    skills: SkillLibrary
    scope: Callable[[str, str], Any]  # What a soul holds of a capability.
    credentials: Callable[[], Collection[Credential]]

    def lacks(self, soul: str, job: WrittenJob | None) -> list[str]:
        return list(dict.fromkeys(self._lacks(soul, job))) if job else []

    def _lacks(self, soul: str, job: WrittenJob) -> Iterator[str]:
        implied = {"shell": job.script, "skills": job.skills}
        needs = sorted({*filterfalse(str.isupper, job.needs), *filter(implied.get, implied)})
        if caps := [need for need in needs if need not in PLATFORMS and not self.scope(soul, need)]:
            yield f"a grant of {' + '.join(caps)}"
        if "model" in needs and (lack := self._of_model(soul)):
            yield lack
        for name in filter(str.isupper, job.needs):
            secrets = (each.variable for each in self._credentials(soul, "web"))
            if name not in self.settings().souls[soul].env and name not in secrets:
                secret = f"zoo secrets set {name}.{soul} --host HOST --soul {soul}"
                yield f"the variable {name} (`{secret}`, or `zoo config set souls.{soul}.env.{name}`)"
        if "mcp" in needs and not (self.db and approved_tools(self.db) & set(self.scope(soul, "mcp") or ())):
            yield "an approved MCP tool (`zoo mcp approve`)"
        yield from filter(None, (self._of_chat(need) for need in needs if need in PLATFORMS))
        if job.workdir and not mode_of(self.scope(soul, "files") or {}, job.workdir):
            yield f"the folder {job.workdir}"
        if job.script and not (self.roots.hermes_home(soul) / scripts.FOLDER / job.script).is_file():
            yield f"the script {job.script}"
        for name in job.skills:
            if not self.skills.is_on(soul, name):
                yield f"the skill {name} (`zoo skills list`)"

    def _credentials(self, soul: str, cap: str) -> list[Credential]:
        return [each for each in self.credentials() if each.cap == cap and each.soul in ("", soul)]

    def _of_model(self, soul: str) -> str:
        """Say what the soul's model lacks. A fallback that can answer will do."""
        if not (model := self.settings().model_for(soul)).is_set:
            return "a model (`zoo model set`)"
        if any(choice.provider not in FLOWS for choice in model.chain()):
            return ""
        origins = {each.origin for each in self._credentials(soul, MODEL)}
        if any(origin_of(choice.url or look_up(choice).url) in origins for choice in model.chain()):
            return ""
        return f"a sign-in (`zoo model login {FLOWS[str(model.provider)].name}`)"

    def _of_chat(self, platform: str) -> str:
        if not (chat := self.settings().gateway.platforms.get(platform)):
            return f"a chat (`zoo gateway add {platform}`)"
        is_paired = chat.operator or (self.db and platform in paired_platforms(self.db))
        return "" if is_paired else f"a paired chat (`zoo gateway pair {platform}`)"


def jobs_in_files(home: Home, settings: Settings) -> list[ShownJob]:
    """List the jobs without Prime. None has a next time then, and only the standing grants count."""
    require_whole(roots := settings.paths.under(home))
    skills = SkillLibrary(roots, lambda soul: settings.souls[soul].skills_off)
    credentials = cache(lambda: list(pools_in(secret_store(roots).read())))
    with closing(Database(roots.database, readonly=True)) if roots.database.exists() else nullcontext() as db:
        ready = Readiness(
            lambda: settings, roots, db, skills, lambda soul, cap: getattr(settings.souls[soul].caps, cap), credentials
        )
        if store := db and JobStore(db):
            jobs = store.written(settings, time.time()) + store.own()
        else:
            jobs = [Job.written(name, job) for name, soul in settings.fleet.items() for job in soul.jobs]
            jobs = with_states(jobs, [], settings.zone, time.time() - GRACE_SECONDS)
        return [job.shown(None, ready.lacks(job.soul, job.given)) for job in jobs]
