"""Scores files of rows: a source gives blocks of rows, the model runs on their batches, and a writer takes results."""
