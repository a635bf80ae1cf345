"""Checkpoint folders that other code wrote, read in place."""
