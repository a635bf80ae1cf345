"""Architectures, and the anatomy through which passes see them and other people's models."""
