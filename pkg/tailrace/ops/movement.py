"""The movement ops."""
