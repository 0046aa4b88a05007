"""What can be done when x is at hand: check its law, and find the support. See docs/recovery.md."""
