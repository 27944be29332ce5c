"""What every command's process has: settings, logs, health, metrics and TLS."""
