"""What the page may read and do, in one file for each view.

A new view also needs a line in `static/views.js`, and a script and styles of its name in `static/views/`.
"""

from importlib import import_module
from pkgutil import iter_modules

from prime.dashboard.routing import Routes


def every_route() -> Routes:
    """Join the `routes` of every file in this folder."""
    joined = Routes()
    for file in iter_modules(__path__):
        joined.include(import_module(f"{__name__}.{file.name}").routes)
    return joined
