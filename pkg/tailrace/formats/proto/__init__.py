"""TensorFlow's protobuf messages. Only the formats that need protobuf import this package."""
