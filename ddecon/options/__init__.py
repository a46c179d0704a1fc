"""Each analysis's options, declared once. Nothing here imports NumPy, so that `--help` is instant."""
