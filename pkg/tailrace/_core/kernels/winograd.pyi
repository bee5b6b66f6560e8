"""A C interface only: see pyx/kernels/winograd.pxd."""
