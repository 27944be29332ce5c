"""`radsect convert`: files in, reports out on standard output."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import click

from radsect import batching, formats, terminal
from radsect.commands import jobs, notices
from radsect.commands.settings import ConvertSettings
from radsect.errors import SetupError
from radsect.files import inputs, spool
from radsect.files.inputs import Item
from radsect.pipeline import Pipeline
from radsect.process import collector
from radsect.process.options import command
from radsect.report import Outcome

PATHS = click.argument(
    "paths", nargs=-1, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)


class Tally(NamedTuple):
    """What became of one batch, but for its output."""

    outcomes: Counter[Outcome]
    complaints: list[str]
    rejected_messages: list[bytes]
    #: With --current, what waits for the merge.
    versions: list[spool.Spooled]


@command(ConvertSettings)
@PATHS
def convert(settings: ConvertSettings, paths: tuple[Path, ...]) -> None:
    """Convert HL7, text, CSV, JSON, workbooks or archives from PATHS or standard input.

    Exits 1 if anything was rejected. The rest is still written.
    """
    notices.never_fail()
    if sys.stdout is None:
        raise SetupError("the output cannot be written: it is closed")
    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Name a file or folder, or pipe a report in.")
    if settings.rejects:
        _keep(settings.rejects, [])
    pipeline = settings.pipeline()
    form = formats.by_name(settings.to)
    collector.settle()

    def work(batch: list[Item]) -> tuple[bytes, Tally]:
        return _convert(batch, pipeline, form, settings)

    items = inputs.read(paths or [Path("-")], settings, settings.charset, _outputs(settings))
    outcomes: Counter[Outcome] = Counter()

    def versions(advance: Callable[[int], None]) -> Iterator[spool.Spooled]:
        """Converts everything. Without --current it is all written, and none of it is yielded."""
        for tally in jobs.in_order(work, inputs.batches(items, settings.jobs), settings.jobs):
            outcomes.update(tally.outcomes)
            advance(tally.outcomes.total())
            for complaint in tally.complaints:
                print(terminal.printable(complaint), file=sys.stderr)
            if settings.rejects and tally.rejected_messages:
                _keep(settings.rejects, tally.rejected_messages)
            yield from tally.versions

    jobs.write(form.head)
    with _progress() as advance:
        for merged in batching.batches(spool.current(versions(advance)), lambda _: 0):
            outcomes[Outcome.REJECTED] += sum(not result.published for result in merged)
            jobs.write(b"".join(map(form.render, merged)))
    jobs.write(form.tail)
    click.echo(", ".join(f"{outcomes[outcome]} {outcome}" for outcome in Outcome), err=True)
    sys.exit(1 if outcomes[Outcome.REJECTED] else 0)


def _keep(rejects: Path, messages: list[bytes]) -> None:
    try:
        with rejects.open("ab") as file:
            file.writelines(message + b"\r" for message in messages)
    except OSError as error:
        raise SetupError(f"--rejects cannot be written: {error.strerror}") from None


def _outputs(settings: ConvertSettings) -> list[os.stat_result]:
    """The files that this run writes. Reading one back would never end."""
    paths = filter(None, (Path("/dev/stdout"), Path("/dev/stderr"), settings.rejects))
    return [path.stat() for path in paths if path.is_file()]


def _convert(
    batch: list[Item], pipeline: Pipeline, form: formats.Format, settings: ConvertSettings
) -> tuple[bytes, Tally]:
    tally = Tally(Counter(), [], [], [])
    output = []
    # Each part is rendered while it is still in the CPU's cache.
    results = chain.from_iterable(
        pipeline.process([item.content for item in part], settings.validate_fhir)
        for part in inputs.batches(batch)
    )
    for (place, content), found in zip(batch, results, strict=True):
        for result in found:
            tally.outcomes[result.outcome] += 1
            if settings.current and (version := spool.spooled(result)):
                tally.versions.append(version)
            if not (settings.current and result.published):
                output.append(form.render(result))
        refusals = [result for result in found if result.outcome is Outcome.REJECTED]
        if refusals:
            tally.complaints.extend(f"{place}: {no.reason}: {no.detail}" for no in refusals)
            if isinstance(content, bytes):
                tally.rejected_messages.append(content)
    return b"".join(output), tally


@contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    """A progress bar, when someone is watching and the output goes elsewhere."""
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (BarColumn(), "{task.completed:,} reports", TimeElapsedColumn())
    # No refresh thread, because `--jobs` forks.
    with Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    ) as progress:
        task = progress.add_task("", total=None)
        yield lambda done: progress.update(task, advance=done, refresh=True)
