"""The one file format: sums, counts, checkpoints, and where each came from."""
