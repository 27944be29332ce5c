"""`radsect sink`: reports to a FHIR server."""
