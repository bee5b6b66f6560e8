"""What a loaded model keeps between calls: its plans, its state and its weights."""
