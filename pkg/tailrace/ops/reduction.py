"""The reduction ops."""
