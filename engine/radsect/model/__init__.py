"""Passages to roles, sections and the embolism status."""
