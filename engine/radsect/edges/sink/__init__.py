"""`radsect sink`: copies the reports topic to a FHIR server."""
