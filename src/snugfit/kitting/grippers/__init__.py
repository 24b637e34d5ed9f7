"""Where a tool holds a part."""
