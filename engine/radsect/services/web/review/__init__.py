"""The review pages: a cache of the topics, the queue over it, and the forms that save."""
