"""The parts that a host can use on their own."""
