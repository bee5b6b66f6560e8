"""Native kernels, in the same families as the ops."""
