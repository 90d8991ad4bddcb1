"""A run that fails in part says so, and an alert lasts until the work that raised it succeeds."""

from tests.support.duties import put
from tests.support.model import Raw
from tests.support.zoo import until

FLAKY = """
    def run(work):
        work.memory["runs"] = work.memory.get("runs", 0) + 1
        if work.options["alert"]:
            work.alert("rain", "It rains.")
        if work.request.get("site") == work.options["down"]:
            work.partly_failed("The site is down.")
        return "Did the rest."

    def on_request(work, signal):
        assert signal["data"]["text"] != work.options["down"], "no such page"
"""
OPTIONS = 'options = { down = "a", alert = false }'


def alerts_of(zoo, soul):
    return [alert["text"] for alert in zoo.status()["alerts"] if alert["soul"] == soul]


def test_a_duty_whose_model_fails_is_partial_everywhere(zoo, model):
    put(zoo, "wiki/news.md", "---\npublish: true\n---\nThe orchard opens.\n")
    model.play(Raw(404, '{"error": {"message": "no such model"}}'))
    done = zoo.cli("run", "herald", status=1)
    run = zoo.runs("herald")[-1]
    assert run["outcome"] == "partial" and "no such model" in run["error"]
    assert "Drafted wiki/news.md" in done.stdout and "of herald partly failed" in done.stderr
    assert [row["arguments"]["text"] for row in zoo.lines("approvals")] == ["The orchard opens."]
    assert (zoo.soul("herald")["last_outcome"], zoo.soul("herald")["last_error"]) == ("partial", run["error"])
    assert alerts_of(zoo, "herald") == [f"Run {run['id']} of herald partly failed: {run['error']}"]
    assert "partly failed" in zoo.cli("status").stdout and "partial" in zoo.cli("runs", "herald").stdout
    assert zoo.lines("digest")[0]["failures"][0]["run"] == run["id"]
    assert not zoo.call("replay", run=run["id"])["diverged"]
    model.reset()
    assert zoo.ask("herald")["outcome"] == "ok" and alerts_of(zoo, "herald")
    assert zoo.run("herald", trail=True)["outcome"] == "ok" and alerts_of(zoo, "herald")
    assert zoo.run("herald")["outcome"] == "ok" and not alerts_of(zoo, "herald")


def test_only_the_same_arguments_clear_an_alert(zoo):
    zoo.add_soul("flaky", FLAKY, OPTIONS)
    assert zoo.run("flaky", site="a")["outcome"] == "partial"
    assert zoo.call("inspect", soul="flaky")["memory"]["runs"] >= 1
    assert zoo.run("flaky", site="b")["outcome"] == "ok" and "The site is down." in alerts_of(zoo, "flaky")[0]
    with zoo.configured({"souls.flaky.options.down": "z"}):
        zoo.run("flaky", site="a")
    assert not alerts_of(zoo, "flaky")


def test_a_dutys_alert_names_its_soul_and_outlasts_a_run_with_arguments(zoo):
    zoo.add_soul("gloomy", FLAKY, OPTIONS)
    with zoo.configured({"souls.gloomy.options.alert": True}):
        zoo.run("gloomy")
        zoo.run("gloomy", site="b")
    zoo.run("gloomy", site="b")
    assert alerts_of(zoo, "gloomy") == ["gloomy: It rains."]
    zoo.run("gloomy")
    assert not alerts_of(zoo, "gloomy")


def test_a_failing_job_is_not_cleared_by_another_job_or_question(zoo):
    zoo.add_soul("clerk", FLAKY, OPTIONS)
    jobs = [{"schedule": "every 1s", "prompt": prompt} for prompt in "ab"]
    with zoo.configured({"souls.clerk.jobs": jobs}):
        until(lambda: sum(run["outcome"] == "failed" for run in zoo.runs("clerk")) >= 3)
        assert zoo.ask("clerk")["outcome"] == "ok"
        (alert,) = zoo.rows("SELECT text, cleared FROM alerts WHERE soul = 'clerk'")
        assert "no such page" in alert["text"] and alert["cleared"] is None
        zoo.configure({"souls.clerk.options.down": "z"})
        until(lambda: not alerts_of(zoo, "clerk"))
