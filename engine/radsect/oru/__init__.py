"""A message to reports: orders, OBX text, attachments, exam, status and identity."""
