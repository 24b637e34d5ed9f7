"""The one training loop, its checkpoints, and the model folders that it leads to."""
