"""A coding job and a research job, each done by a preset soul and by stock Hermes: the bill, the time and the cache.

Both sides are warm: each has done the job once before it is timed, and stock's agent is built before the clock starts.
Stock has no sandbox, undo or review, and a free service gives it each article as Markdown, converted in advance.
The provider's cache is empty when a job begins. A token is four bytes, unless TOKENIZER names a tokenizer.json.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from statistics import median

import psutil
from html_to_markdown import ConversionOptions, convert

from bridges.model.prices import Prices, Usage
from prime.home.furnish import HERMES_CONFIG
from tests.support import jobs
from tests.support.bench import go_offline, report, scratch_zoo
from tests.support.forge import git
from tests.support.model import ScriptedModel
from tests.support.search import KEY, SearchService
from tests.support.site import Site

ROUNDS = int(os.environ.get("ROUNDS", "5"))
WINDOW = 200_000
PRICES = Prices(input=3, output=15, cached_weight=0.1, written_weight=1.25)  # Those of Claude Sonnet 4.5.
STOCK = """
import sys
from run_agent import AIAgent
while sys.stdin.readline():
    agent = AIAgent(base_url=sys.argv[1], api_key="placeholder", provider="custom", model="scripted", quiet_mode=True)
    print("ready", flush=True)
    assert agent.run_conversation(sys.stdin.readline().strip())["completed"]
    print("answered", flush=True)
    sys.stdin.readline()
    agent.close()
"""


@dataclass
class Done:
    seconds: float
    requests: list
    result: str


class Stock:
    """A process of stock Hermes with its default tools."""

    def __init__(self, process):
        self._process = process

    def tell(self, line, awaited=""):
        print(line, file=self._process.stdin, flush=True)
        assert not awaited or f"{awaited}\n" in iter(self._process.stdout.readline, "")

    @contextmanager
    def agent(self):
        self.tell("", "ready")
        yield lambda prompt: self.tell(prompt, "answered")
        self.tell("")


@contextmanager
def stock_in(folder, model, **variables):
    config = HERMES_CONFIG | {
        "model": HERMES_CONFIG["model"] | {"base_url": model.url, "default": "scripted", "context_length": WINDOW},
        "agent": HERMES_CONFIG["agent"] | {"verify_on_stop": False},  # It would add two steps.
        "web": {"search_backend": "searxng", "extract_backend": "tavily"} if variables else {},
        "security": HERMES_CONFIG["security"] | {"allow_private_urls": True},
    }
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(json.dumps(config))
        environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": home, "HERMES_HOME": home, **variables}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [sys.executable, "-P", "-c", STOCK, model.url]
        with psutil.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
            try:
                yield Stock(process)
            finally:
                process.kill()


def do(job, model, ask, result):
    model.reset()
    model.script = job.script
    start = time.perf_counter()
    ask(job.prompt)
    seconds = time.perf_counter() - start
    job.check(model.requests)
    return Done(seconds, model.requests, result())


def asking(zoo, soul):
    def ask(prompt):
        run = zoo.ask(soul, prompt)
        assert run["outcome"] == "ok", run

    return ask


def coding(zoo, model, folder):
    def renew(repository):
        for path in repository.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        jobs.make_repository(repository)

    def committed(repository):
        assert not git(repository, "status", "-s")
        return git(repository, "rev-parse", "fixes^{tree}")

    (ours := folder / "ours").mkdir()
    (theirs := folder / "theirs").mkdir()
    zoo.cli("new", "dev", "--preset", "coder")
    zoo.cli("folders", "add", "app", ours)
    zoo.cli("grant", "dev", "files", '{app = "rw"}', "--add")
    with stock_in(theirs, model) as stock:
        while True:
            renew(ours)
            renew(theirs)
            by_us = do(jobs.coding("app"), model, asking(zoo, "dev"), lambda: committed(ours))
            with stock.agent() as ask:
                by_them = do(jobs.coding("."), model, ask, lambda: committed(theirs))
            yield by_us, by_them


def research(zoo, model, folder):
    def taken(path):
        text = path.read_text()
        path.unlink()
        return text

    def extract(headers):
        results = [{"url": url, "raw_content": texts[url]} for url in service.asked[1]["urls"]]
        return 200, {"content-type": "application/json"}, json.dumps({"results": results})

    with Site() as site, SearchService("searxng", jobs.hits(site)) as service:
        urls = {f"http://{site.host}{article.path}": article for article in jobs.articles()}
        texts = {
            url: convert(article.body, ConversionOptions(base_url=url, compact_tables=True)).content
            for url, article in urls.items()
        }
        service.pages["/extract"] = extract
        zoo.cli("new", "reader", "--preset", "researcher")
        zoo.cli("grant", "reader", "web", site.host, "--add")  # Its `*` leaves loopback out.
        zoo.configure({"search.provider": "searxng", "search.url": service.url})
        ours = zoo.shared / "wiki/reader/report.md"
        with stock_in(folder, model, SEARXNG_URL=service.url, TAVILY_API_KEY=KEY, TAVILY_BASE_URL=service.url) as stock:
            while True:
                by_us = do(jobs.research(site, "wiki/reader"), model, asking(zoo, "reader"), lambda: taken(ours))
                with stock.agent() as ask:
                    by_them = do(jobs.research(site, "."), model, ask, lambda: taken(folder / "report.md"))
                yield by_us, by_them


@cache
def tokens(text):
    return len(tokenizer().encode(text).ids) if "TOKENIZER" in os.environ else len(text.encode()) / 4


@cache
def tokenizer():
    from tokenizers import Tokenizer

    return Tokenizer.from_file(os.environ["TOKENIZER"])


def size(parts):
    """Count what the model reads of some tools and messages."""
    texts = []
    for part in parts:
        texts += [json.dumps(part["function"]) if "function" in part else f"{part['role']}\n{part['content'] or ''}"]
        texts += [f"{call['function']['name']} {call['function']['arguments']}" for call in part.get("tool_calls", ())]
    return round(sum(map(tokens, texts)))


def cents(requests):
    """Price a job. The start that a request shares with the last is read from the cache, and the rest is written."""
    prompts = [[], *map(jobs.parts, requests)]
    shared = (takewhile(lambda pair: pair[0] == pair[1], zip(*two, strict=False)) for two in pairwise(prompts))
    cached = sum(size(part for part, _ in pairs) for pairs in shared)
    replies = size(message for message in requests[-1]["messages"] if message["role"] == "assistant")
    return 100 * PRICES.cost(Usage(cached=cached, written=sum(map(size, prompts)) - cached, output=replies))


def compare(name, rounds):
    pairs = [next(rounds) for _ in range(1 + ROUNDS)][1:]
    rounds.close()
    assert all(ours.result == theirs.result for ours, theirs in pairs)
    sides = [done.requests for done in pairs[-1]]
    report(f"{name}, the bill", *map(cents, sides), "cents", most=0.75)
    report(f"{name}, time", *(median(done.seconds for done in side) for side in zip(*pairs, strict=True)), "s", 0.7)
    for who, requests in zip(("the Zoo", "stock"), sides, strict=True):
        whole = sum(jobs.extends(later, earlier) for earlier, later in pairwise(requests))
        first, last = size(jobs.parts(requests[0])), size(jobs.parts(requests[-1]))
        print(f"  {who}: {whole} of {len(requests) - 1} requests extend the last; from {first:,} tokens to {last:,}")


def main():
    go_offline()
    model = ScriptedModel()
    with scratch_zoo(model) as zoo:
        zoo.configure({"model.context_tokens": WINDOW}).up()
        for job in (coding, research):
            if job.__name__ in (sys.argv[1:] or [job.__name__]):
                with tempfile.TemporaryDirectory() as folder:
                    compare(job.__name__.capitalize(), job(zoo, model, Path(folder)))


if __name__ == "__main__":
    main()
