from bridges.declare import built_bridges
from bridges.manuals.render import folder_of, render

for bridge in built_bridges():
    (folder_of(bridge) / "SKILL.md").write_text(render(bridge))
