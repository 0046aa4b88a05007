"""The pure state and its algebra: init, update, merge, moments and cumulants."""
