from pathlib import Path

import pytest

from bridges.mcp.labels import ServerLabels, authors, data_of
from bridges.mcp.settings import McpServer
from bus.labels import Labels, outside
from zoolib.database import Database


@pytest.mark.parametrize(
    ("command", "read", "data"),
    [
        (["python3", "-u", "/srv/s.py"], ["/srv/s.py"], []),
        (["/opt/server", "/srv/a.db"], ["/opt/server", "/srv/a.db"], ["/srv/a.db"]),
        (["node", "/srv/s.js", "/srv/a.db"], ["/srv/s.js", "/srv/a.db"], ["/srv/a.db"]),
        (["node", str(Path(__file__).parent)], [str(Path(__file__).parent)], [str(Path(__file__).parent)]),
    ],
)
def test_a_programs_own_script_is_no_private_data(command, read, data):
    assert data_of(McpServer(command=command, read=read)) == data


def test_an_online_program_speaks_through_the_folders_that_it_writes():
    mail = McpServer(command=["m"], write=["/srv/a/mail"], network=True)
    servers = {"mail": mail, "grep": McpServer(command=["g"], read=["/srv/a"]), "sum": McpServer(command=["s"])}
    assert (authors("grep", servers), authors("sum", servers)) == (["mcp:grep", "mcp:mail"], ["mcp:sum"])


def test_a_written_folder_keeps_its_labels_for_every_server_that_sees_it(tmp_path):
    db = Database(tmp_path / "db")
    writer, reader = McpServer(command=["w"], write=["/srv/a/b"]), McpServer(command=["r"], read=["/srv/a"])
    ServerLabels(db).note_told(writer, outside("a.example"))
    labels = ServerLabels(db)
    labels.keep_only([reader])
    assert labels.of_files(reader) == Labels("a.example", "/srv/a")
    assert not labels.of_files(McpServer(command=["r"], read=["/srv/ab"])).outside
    labels.keep_only([])
    assert not ServerLabels(db).of_files(reader).outside
    db.close()
