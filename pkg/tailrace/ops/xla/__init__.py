"""The plain ops of XLA, which text generators and early exports of JAX hold."""
