"""A local broker and the demo, for trying things out."""
