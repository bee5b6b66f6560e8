"""The arithmetic ops."""
