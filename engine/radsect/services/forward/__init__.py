"""`radsect forward`: the outbound topic to an MLLP receiver, at least once."""
