"""Rewrites that remove what is known beforehand or does nothing."""
