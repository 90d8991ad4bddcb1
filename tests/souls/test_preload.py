"""What the fork server does before any sandbox exists."""

import json
import subprocess
import sys

from prime.home.furnish import make_hermes_home
from prime.supervision.launch import hermes_environment

CODE = """
import json, os, sys, threading
from souls.hermes.preload import preload
preload()
from souls.hermes.rehearsal import rehearse

acts = []
def note(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "_thread.start_new_thread"):
        acts.append([event, str(arguments[0])])
sys.addaudithook(note)
descriptors = os.listdir("/proc/self/fd")
said = [message["content"] for message in rehearse().transcript]
assert os.listdir("/proc/self/fd") == descriptors and threading.active_count() == 1
unused = [name for name in ("urllib3", "tools.environments.local") if name in sys.modules]
from requests.exceptions import HTTPError
from agent.model_metadata import requests as stand_in
assert stand_in.HTTPError is HTTPError
print(json.dumps([said, acts, unused, stand_in.codes.ok]))
"""


def test_the_rehearsal_is_a_whole_turn_that_stays_in_its_home_and_what_is_put_off_still_loads(tmp_path):
    make_hermes_home(tmp_path)
    environment = hermes_environment(str(tmp_path), str(tmp_path))
    command = [sys.executable, "-PB", "-c", CODE]  # Caching bytecode would count as a write.
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    said, acts, unused, status = json.loads(done.stdout)
    assert said == ["Hello.", None, '{"todos":[]}', "Done."]
    assert acts == [["open", str(tmp_path / "SOUL.md")]]  # Hermes furnishes any home that it reads.
    assert (unused, status) == ([], 200)
