"""Device code: arrays in, arrays out. Imports JAX and nothing else of jaxsparse."""
