"""Everything that touches the world: commands, files, sockets, the clock and the environment."""
