"""`ddecon run` and `ddecon keys`."""

from typing import Annotated

from typer import Argument, Option, echo

from ddecon.cli.options import Settings, shared_options
from ddecon.workflow.redact import redacted


@shared_options(out=None, report=None, seed=None)
def run(
    config: Annotated[str, Argument(help="A YAML file that describes the analysis.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Check the file, print the plan, and stop.")] = False,
    *,
    settings: Settings,
) -> None:
    """Run a whole analysis from one file: ingest, fit, exports, pathways.

    Options given here win over the file's. The same command resumes a run that was cut short.

    \b
    Examples:
      ddecon run analysis.yaml --dry-run
      ddecon run analysis.yaml --cluster slurm --workers 20

    \b
    A short file:
      data: expr.tsv.gz
      samples: samples.csv
      out: results
      fit: {primary: disease, adjust: age + C(plate)}
      exports: [limma]
      sembap: {graph: pathway.tsv, group: disease}
    """
    from ddecon.workflow.config import load_config

    analysis = load_config(config)
    settings = analysis.settings({name: value for name, value in vars(settings).items() if value is not None})
    if dry_run:
        from ddecon.workflow.config_plan import plan_config

        echo(redacted(plan_config(analysis, settings)))
    else:
        from ddecon.workflow.config_run import run_config

        echo(redacted(f"{run_config(config, analysis, settings)}\nResults are in {settings.out}."))


def keys(folder: Annotated[str, Argument(metavar="DIR", help="Where to put tls.crt and tls.key.")]) -> None:
    """Make keys for a Dask cluster that you start yourself.

    Only you can read them, and they last a year. Keys that are already there are kept.

    \b
    Example:
      ddecon keys ~/keys
      TLS="--tls-ca-file $HOME/keys/tls.crt --tls-cert $HOME/keys/tls.crt --tls-key $HOME/keys/tls.key"
      BOTH="$TLS --dashboard-address 127.0.0.1:0 --preload ddecon.cluster.tls"
      dask scheduler --protocol tls $BOTH &
      dask worker tls://HOST:8786 $BOTH --preload-nanny ddecon.cluster.tls &
      ddecon fit cohort.zarr --primary disease --scheduler tls://HOST:8786 --keys ~/keys --out results
    """
    from pathlib import Path

    from distributed.security import Security

    from ddecon.cluster.keys import CERTIFICATE, KEY, read_keys, write_keys

    path = Path(folder).expanduser()
    if (path / KEY).exists() or (path / CERTIFICATE).exists():
        read_keys(path)
        echo(f"{folder} holds keys already.")
    else:
        write_keys(path, Security.temporary())
        echo(f"Wrote {CERTIFICATE} and {KEY} to {folder}.")
