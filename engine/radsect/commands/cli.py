"""The `radsect` command. A subcommand's module is imported only when it runs."""

import signal
import sys
from importlib import import_module
from typing import Any

import click

from radsect.commands import notices
from radsect.errors import SetupError

_COMMANDS = {
    "convert": ("radsect.commands.convert", "Convert files, folders or standard input."),
    "run": ("radsect.services.worker.command", "Run the Kafka worker."),
    "demo": ("radsect.sandbox.demo", "Send sample reports through a local broker."),
    "broker": ("radsect.sandbox.broker", "Run a local Kafka broker, for trying things out."),
    "mllp": ("radsect.services.gateway.command", "Listen for MLLP, and write to the input topic."),
    "sink": ("radsect.services.sink.command", "Copy reports to a FHIR server."),
    "forward": ("radsect.services.forward.command", "Send structured reports on over MLLP."),
    "dead-letters": ("radsect.commands.dead_letters", "List or resend rejected messages."),
    "trace": ("radsect.commands.trace", "Show what became of a report."),
    "erase": ("radsect.commands.erase", "Erase a patient's or an accession's reports."),
    "backfill": ("radsect.commands.backfill", "Fill the current topic from earlier input."),
    "check": ("radsect.commands.check", "Explain where a message departs from HL7."),
    "serve": ("radsect.services.web.command", "Serve the HTTP API and the review page."),
    "passwords": ("radsect.services.web.users", "Hash or set the passwords of a users file."),
    "compare": ("radsect.commands.compare", "List what two models file differently."),
    "train": ("radsect_training.commands", "Train a model on a site's reports."),
    "evaluate": ("radsect_training.commands", "Score a model on labelled reports."),
    "export": ("radsect_training.commands", "Write a trained model as a versioned bundle."),
}
_USAGE_ERROR = 2


class _LazyGroup(click.Group):
    #: A shared TOML file's keys are checked against these, which load no model and no server.
    settings_modules = (
        "radsect.commands.settings",
        "radsect.sandbox.settings",
        "radsect.services.forward.settings",
        "radsect.services.gateway.settings",
        "radsect.services.sink.settings",
        "radsect.services.web.settings",
        "radsect.services.worker.settings",
        "radsect_training.settings",
    )

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(_COMMANDS[cmd_name][0])
        found: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return found

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # Click would exit 1, which means that something was rejected.
            ctx.exit(128 + signal.SIGINT)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="radsect")
def radsect() -> None:
    """Turn HL7 v2 chest CT reports into FHIR DiagnosticReports with anatomical sections."""


def main() -> None:
    if "train" not in sys.argv[1:2]:
        # spaCy imports torch wherever it is installed, which costs seconds and 500 MB.
        sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    try:
        radsect(prog_name="radsect")
    except SetupError as error:
        notices.never_fail()
        click.echo(f"radsect: {error}", err=True)
        sys.exit(_USAGE_ERROR)
