"""Starts a soul cold, as `zoo up --no-sandbox` does. Otherwise a soul is a fork, with its imports done."""

import sys

from souls.hermes.preload import preload
from zoolib.startup import importing

if __name__ == "__main__":
    with importing():
        preload()
        from souls.main import main

    main(sys.argv[1])
