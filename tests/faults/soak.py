"""Sends reports full of ever-new words through a real worker, and watches its memory."""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from radsect.sandbox import broker
from tests.faults.feed import producer_line
from tests.faults.gauges import memory_mb, metrics
from tests.support.messages import oru
from tests.support.running import Service, Topics

LIMIT_MB = 300
#: The most by which the last tenth's peak may exceed the peak of the second and third tenths.
GROWTH_MB = 10
_AHEAD = 20_000
_TEXT = (
    "FINDINGS:\nAn embolus fills the {} pulmonary artery.\nThe {} lung shows {} opacity.\n"
    "There is no {} pleural effusion.\nThe liver has a {} cyst.\n\nIMPRESSION:\nEmbolism."
)


def run(topics, worker, reports):
    """The worker's largest resident size in each tenth of the reports."""
    chance = random.Random(1)
    template = oru(_TEXT, accession="A{}").decode()
    tenths = [0.0] * 10
    sent = done = 0
    with subprocess.Popen(producer_line(topics), stdin=subprocess.PIPE) as kcat:
        while done < reports:
            while sent < min(reports, done + _AHEAD):
                words = ["".join(chance.choices("abcdefghiklmnoprstuv", k=9)) for _ in range(5)]
                kcat.stdin.write(f"{sent}\t{template.format(sent, *words)}\n".encode())
                sent += 1
            if sent == reports:
                kcat.stdin.close()
            time.sleep(1)
            done = int(metrics(worker)["radsect_outcomes_total", "sectioned", ""])
            tenth = min(9, done * 10 // reports)
            if tenth and not tenths[tenth]:
                click.echo(f"{done:,} reports so far; peak {memory_mb(worker, 'VmHWM'):.0f} MB")
            tenths[tenth] = max(tenths[tenth], memory_mb(worker, "VmRSS"))
    return tenths


@click.command()
@click.option("--reports", default=1_000_000, show_default=True)
@click.option("--model", help="A bundle, in place of the shipped one.")
def soak(reports, model):
    """Fails if the worker's memory passes 300 MB, or keeps growing."""
    broker.exit_on_sigterm()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (local,) = stack.enter_context(broker.cluster())
        topics = Topics(local.address)
        arguments = ["run", *(["--model", model] if model else [])]
        worker = Service(folder / "worker.log", arguments, topics.env)
        stack.callback(worker.kill)
        tenths = run(topics, worker.wait_until_ready(), reports)
        peak = memory_mb(worker, "VmHWM")
    click.echo(f"{reports:,} reports. MB in each tenth: {' '.join(f'{mb:.0f}' for mb in tenths)}")
    click.echo(f"Peak: {peak:.0f} MB")
    sys.exit(peak > LIMIT_MB or tenths[-1] > max(tenths[1:3]) + GROWTH_MB)


if __name__ == "__main__":
    soak()
