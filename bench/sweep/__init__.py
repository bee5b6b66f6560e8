"""Times every op beside TensorFlow. `python -m bench.sweep --help` says how."""
