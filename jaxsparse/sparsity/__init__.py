"""From power sums to a verdict on sparsity."""
