"""Looking into the trees that the dashboard makes of Markdown."""


def elements(nodes, tag=None):
    for node in nodes:
        if not isinstance(node, str):
            if tag in (None, node[0]):
                yield node
            yield from elements(node[2:], tag)


def text_of(nodes):
    return "".join(node if isinstance(node, str) else text_of(node[2:]) for node in nodes)
