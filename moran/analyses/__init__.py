"""One file for each public call. What they share is in `common`."""
