"""Stock embedded Hermes, for the benchmarks' baselines. Answers one turn, then one for each line of input."""

import sys


def main(url, tools):
    from run_agent import AIAgent
    from tools.registry import registry

    schema = {"name": "ping", "description": "Ping.", "parameters": {"type": "object", "properties": {}}}
    if tools == "one":
        registry.register("ping", "bench", schema, lambda arguments, **_: "pong")
    agent = AIAgent(
        base_url=url,
        api_key="placeholder",
        provider="custom",
        model="scripted",
        quiet_mode=True,
        enabled_toolsets=["bench"] if tools == "one" else None,
    )
    while True:
        assert agent.run_conversation("Hello.")["completed"]
        print("answered", flush=True)
        if not sys.stdin.readline():
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
