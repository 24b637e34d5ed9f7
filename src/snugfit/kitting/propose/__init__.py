"""Guesses at where a shape goes. Each is refined and verified before it counts."""
