"""RTF and HTML to the plain text that their reader saw."""
