"""TF.js graph models. Nothing here imports protobuf, which would cost more than reading the model."""
