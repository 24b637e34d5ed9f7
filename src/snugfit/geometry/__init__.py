"""Poses, outlines, rasters and point grids: small kernels with no knowledge of sensors or kits."""
