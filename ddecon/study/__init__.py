"""The simulation studies of both papers."""
