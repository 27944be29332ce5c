"""Scores, and the gate that a new model must pass."""
