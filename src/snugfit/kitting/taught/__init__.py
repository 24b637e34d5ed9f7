"""Kits taught by taking them apart once: learning a recipe, planning with it, and checking against it."""
