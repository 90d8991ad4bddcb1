"""What supervisord starts."""

from identities.discovery import modules_of
from identities.starting import importing

if __name__ == "__main__":
    with importing():
        from prime import main, parts

        modules_of(parts)
    main.main()
