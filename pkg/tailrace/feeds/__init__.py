"""Turns callers' values and tables into tensors."""
