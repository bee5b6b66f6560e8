"""Constants, control flow, and the lists that loops carry."""
