"""Where geometry comes from: loose parts, hollows, painted marks and recipes."""
