"""Rewrites that join several nodes into one kernel."""
