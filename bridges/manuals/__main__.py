from bridges.manuals.catalog import BRIDGES
from bridges.manuals.render import folder_of, render

for bridge in BRIDGES:
    (folder_of(bridge) / "SKILL.md").write_text(render(bridge))
