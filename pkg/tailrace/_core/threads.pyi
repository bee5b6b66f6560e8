"""A C interface only: see pyx/threads.pxd."""
