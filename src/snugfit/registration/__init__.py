"""The rigid motion between partial scans of an object."""
