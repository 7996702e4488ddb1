"""Timings of moran beside its peers."""
