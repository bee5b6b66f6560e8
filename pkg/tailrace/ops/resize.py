"""The resize ops."""
