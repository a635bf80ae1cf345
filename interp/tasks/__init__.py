"""Data distributions. Each module holds one task and its section of a recipe."""
