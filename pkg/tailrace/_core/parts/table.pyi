"""A C interface only: see pyx/parts/table.pxd."""
