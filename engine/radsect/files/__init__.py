"""What a path, a request's body or a caller's bytes hold."""
