"""Prime validates the settings for `zoo up`."""

from prime.home.locks import supervisor_pid
from tests.support.zoo import until


def test_wrong_settings_are_refused_by_name_and_no_zoo_stays_up_even_if_the_command_is_killed(new_zoo):
    home = new_zoo.configure({"timezone": "UTC"}).home
    home.settings_file.write_text('[paths]\nprivat = "disk"\n')
    said = new_zoo.cli("up", status=2).stderr
    assert said.splitlines()[-1].startswith(f"zoo: {home.settings_file}: paths.privat: no such setting")
    assert not supervisor_pid(home) and not new_zoo.roots.private.exists() and not new_zoo.roots.kapnet.exists()

    with new_zoo.spawn("up") as command:
        until(lambda: supervisor_pid(home) or command.poll() is not None)
        command.kill()
    until(lambda: not supervisor_pid(home))
    assert not new_zoo.roots.private.exists()
