"""`radsect mllp`: MLLP to the input topic."""
