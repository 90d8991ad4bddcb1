"""Has a process in a sandbox sign in to an HTTP server, so that no answer is parsed beside the secret store."""

from collections.abc import Callable

from bridges.host.sandboxes import Sandboxes
from bridges.host.workers import run_worker, until_ready
from bridges.mcp.calls import SHOW, SIGN_IN, SignIn
from bridges.mcp.links import web_client
from bridges.mcp.login import Login, check_step
from bridges.ocapn.vat import Ref
from zoolib.errors import ZooError
from zoolib.text import one_line


async def sign_in(sandboxes: Sandboxes, asked: SignIn, show: Callable[[str], None]) -> Login | None:
    """Sign in, or return None if the server asks for no login. `show` gets the address that the operator must open."""
    answers: list[Login | None] = []

    async def check_and_show(url: str) -> None:
        check_step(url, asked.url)
        show(url)

    async def attend(worker: Ref) -> str:
        await until_ready(worker)
        try:
            answers.append(await SIGN_IN.call(worker, asked))
        except ZooError as error:
            raise ZooError(one_line(str(error), 600)) from None
        return ""

    why = await run_worker(sandboxes, web_client(None), SHOW.handler(check_and_show), attend)
    if not answers:
        raise ZooError(f"cannot sign in to {asked.name}: {one_line(why, 400) or 'its process ended'}")
    if (login := answers[0]) is None:
        return None
    check_step(login.token_url, asked.url)
    return Login.model_validate(login.model_dump(exclude={"id"}) | {"url": asked.url})
