"""A report's messages to the report as it stands."""
