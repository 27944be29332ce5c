"""Speed and memory, as ratios from one run. scripts/benchmark runs them."""
