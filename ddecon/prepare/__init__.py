"""From a labelled matrix to numbers: designs, transforms and screening."""
