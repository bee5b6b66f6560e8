"""A C interface only: see pyx/boundary.pxd."""
