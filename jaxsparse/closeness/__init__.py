"""Closeness testing for streams of binary rows. See docs/closeness.md."""
