"""The sparsity test inside JAX training loops."""
