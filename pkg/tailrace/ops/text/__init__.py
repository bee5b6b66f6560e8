"""Strings, Unicode and regular expressions."""
