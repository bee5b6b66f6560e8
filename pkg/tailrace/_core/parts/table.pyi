"""A C interface only: see pyx/table.pxd."""
