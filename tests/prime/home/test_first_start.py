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


def test_a_second_up_does_not_wait_for_a_zoo_that_is_about_to_refuse_its_settings(new_zoo):
    home = new_zoo.configure({"timezone": "UTC"}).home
    home.settings_file.write_text("bogus = 1\n")
    with new_zoo.spawn("up") as command:
        until(lambda: supervisor_pid(home) or command.poll() is not None)
        command.kill()
    assert "bogus: no such setting" in new_zoo.cli("up", status=2).stderr
    assert not supervisor_pid(home)
