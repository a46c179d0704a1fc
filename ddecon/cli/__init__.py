"""The command line."""


def main() -> None:
    """Run the `ddecon` command."""
    from ddecon.cli.app import app
    from ddecon.cli.terminal import run_to_exit

    run_to_exit(lambda: app(prog_name="ddecon"))
