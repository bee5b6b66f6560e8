"""Rewrites without which a kernel cannot run. Every plan has them."""
