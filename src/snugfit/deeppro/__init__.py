"""DeepPRO: its network, losses and training pairs; and, free of torch, inference."""
