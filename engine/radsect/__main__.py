"""`python -m radsect` is the `radsect` command."""

from radsect.commands.cli import main

main()
