"""What supervisord starts."""

from zoolib.startup import importing

if __name__ == "__main__":
    with importing():
        from prime import main
    main.main()
