"""Reshaping."""
