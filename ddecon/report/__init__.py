"""Reports, and the figures that they share with `ddecon.plot`."""
