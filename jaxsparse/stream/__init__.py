"""Streams of labels, reduced to mergeable power sums."""
