"""`radsect serve`: the HTTP API and the review pages."""
