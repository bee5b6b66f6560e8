"""A C interface only: see pyx/tensor.pxd."""
