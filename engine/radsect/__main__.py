"""`python -m radsect` is the `radsect` command."""

from radsect.edges.cli import main

main()
