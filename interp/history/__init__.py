"""Checkpoint histories: our HDF5 format, its writer, and one interface for reading any source."""
