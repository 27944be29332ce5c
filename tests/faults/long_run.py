"""Every fault, several times over, on three brokers."""

import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import click

from radsect.sandbox import broker
from tests.faults.ledger import Balance
from tests.faults.site import HASTY_BROKERS, HASTY_WORKERS, site
from tests.faults.trial import FAULTS, Trial
from tests.support import acls


@click.command()
@click.option("--reports", default=100_000, show_default=True, help="The fewest messages to send.")
@click.option("--rounds", default=3, show_default=True, help=f"Each has {len(FAULTS)} faults.")
@click.option("--per-second", default=100, show_default=True, help="Reports sent each second.")
@click.option("--seed", default=1, show_default=True)
@click.option("--hasty", is_flag=True, help="Use short time-outs in place of the defaults.")
@click.option("--model", help="A bundle, in place of the shipped one.")
def long_run(reports, rounds, per_second, seed, hasty, model):
    """Fails unless the ledger balances."""
    broker.exit_on_sigterm()
    folder = Path(tempfile.mkdtemp(prefix="radsect-faults-"))
    click.echo(f"The workers' logs are in {folder}.")
    properties, env = (HASTY_BROKERS, HASTY_WORKERS) if hasty else ({}, {})
    properties = properties | acls.ENFORCING
    if model:
        env = env | {"RADSECT_MODEL": model}
    waits = defaultdict(list)
    with site(3, properties) as ours, closing(Trial(ours, folder, seed, per_second, env)) as trial:
        for _ in range(rounds):
            for fault in trial.chance.sample(FAULTS, len(FAULTS)):
                waits[fault.__name__].append(wait := trial.suffer(fault))
                click.echo(
                    f"{fault.__name__}: {wait:.1f} s; {trial.feed.reports:,} messages so far"
                )
        balance = trial.finish(reports)
    click.echo("\nThe longest wait of any report, in seconds: median and worst.")
    for name, seconds in sorted(waits.items()):
        click.echo(f"{name:24}{statistics.median(seconds):6.1f}{max(seconds):6.1f}")
    click.echo(f"\n{trial.feed.reports:,} messages, {rounds * len(FAULTS)} faults: {balance}")
    sys.exit(balance != Balance(trial.feed.records))


if __name__ == "__main__":
    long_run()
