"""tf.data inside a graph. Datasets exist only while it is lowered: what consumes one becomes a loop."""
