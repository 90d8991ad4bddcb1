"""Times one turn's calls of tools with no model between them: as a soul's duty, or as a script in stock Hermes.

A call is a tool's name, its arguments, and a text that its result must hold.
"""

import json
import sys
import time
from functools import partial


def timed(use, calls):
    seconds = []
    for name, arguments, expected in calls:
        began = time.perf_counter()
        result = use(name, arguments)
        seconds.append(time.perf_counter() - began)
        assert expected in str(result), result
    return json.dumps(seconds)


def run(work):
    from souls.toolbox import Toolbox

    (box := Toolbox(work._powers)).fill()
    return timed(box.call, work.request["calls"])


def in_stock_hermes(checkpoints, name, arguments):
    """Hermes' loop takes a checkpoint before a patch and before a command that looks destructive, once for a step."""
    from agent.tool_dispatch_helpers import _is_destructive_command
    from model_tools import handle_function_call

    if checkpoints.enabled and (name == "patch" or _is_destructive_command(arguments.get("command"))):
        checkpoints.new_turn()
        folder = arguments.get("workdir") or checkpoints.get_working_dir_for_path(arguments["path"])
        assert checkpoints.ensure_checkpoint(folder) or checkpoints.list_checkpoints(folder)
    return handle_function_call(name, arguments, task_id="bench")


def main():
    """Take a turn for each line of input."""
    from tools.checkpoint_manager import CheckpointManager
    from tools.terminal_tool import cleanup_vm

    for turn in map(json.loads, sys.stdin):
        use = partial(in_stock_hermes, CheckpointManager(enabled=turn["checkpoints"]))
        print(timed(use, turn["calls"]), flush=True)
        cleanup_vm("bench")  # As Hermes does at the end of a turn.


if __name__ == "__main__":
    main()
