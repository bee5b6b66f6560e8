"""The objects that a SavedModel was saved from. Imported when a model's `root` is first needed."""
