"""Cameras, frames, heightmaps and scans, and the files that hold them."""
