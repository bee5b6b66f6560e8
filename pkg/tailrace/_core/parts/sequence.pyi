"""A C interface only: see pyx/sequence.pxd."""
