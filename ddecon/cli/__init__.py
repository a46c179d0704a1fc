"""The command line."""

import io
import sys


def main() -> None:
    """Run the `ddecon` command."""
    from ddecon.cli.app import app
    from ddecon.cli.terminal import run_to_exit

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # summaries have Greek letters, which some terminals lack
    run_to_exit(lambda: app(prog_name="ddecon"))
