"""The pooling ops."""
