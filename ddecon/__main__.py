"""`python -m ddecon`."""

from ddecon.cli import main

if __name__ == "__main__":
    main()
