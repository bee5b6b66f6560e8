"""Run TensorFlow graph models without TensorFlow."""

__version__ = "0.1.0"
