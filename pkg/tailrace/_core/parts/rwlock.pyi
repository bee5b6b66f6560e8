"""A C interface only: see pyx/parts/rwlock.pxd."""
