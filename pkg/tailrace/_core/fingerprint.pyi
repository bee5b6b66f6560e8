"""A C interface only: see pyx/fingerprint.pxd."""
