"""The `radsect` command, and the subcommands that end by themselves."""
