"""Native kernels, one module a family."""
