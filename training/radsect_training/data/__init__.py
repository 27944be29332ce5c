"""Labelled text: the corpus, a site's reports and corrections."""
