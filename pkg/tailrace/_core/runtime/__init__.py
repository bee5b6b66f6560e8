"""Tensors, memory, threads and the executor."""
