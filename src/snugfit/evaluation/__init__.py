"""Scoring methods on data whose truth is known."""
