"""The panels of each section of a report, one module a pass."""
