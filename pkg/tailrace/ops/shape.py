"""The shape ops."""
