"""A C interface only: see pyx/arena.pxd."""
