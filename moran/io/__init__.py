"""Time series in; Datasets and checkpoints out."""
