"""The runs behind `smooth`: one for its estimates, and others for their errors and for paths."""
