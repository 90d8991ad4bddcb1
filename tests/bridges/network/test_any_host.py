"""A grant of any host, as a researcher has, carries none of the secrets that are stored for the whole fleet."""

import pytest

from bridges.authority.credentials import Credential
from bridges.host.hosts import parse_url
from bridges.web.client import Outgoing, WebClient
from bridges.web.reach import Reach
from tests.support.forge import TOKEN


@pytest.mark.parametrize(("entry", "owner", "is_sent"), [("*", "", False), ("*", "coder", True), ("*.test", "", True)])
def test_a_secret_needs_its_host_or_its_soul_to_be_named(box, forge, entry, owner, is_sent):
    async def fetch():
        reach, page = Reach.of("coder", "web", [entry, "127.0.0.1:" + port, f"{entry}:{port}"]), parse_url(url)
        async with WebClient(box.credentials).open(box.run, reach, Outgoing(page), 30):
            pass

    forge.pages["/a"], port = (200, {}, b"read"), str(forge.server_port)
    url = f"https://forge.test:{port}/a"
    box.credentials.load(Credential("forge", f"https://forge.test:{port}", soul=owner).entries([TOKEN]))
    box.hold(f"{entry}:{port}", f"127.0.0.1:{port}")
    assert box.sh(f"curl -s {url}") == "read"
    box.runner.run(fetch())
    assert [TOKEN in str(headers) for _, _, headers in forge.requests] == [is_sent] * 2
