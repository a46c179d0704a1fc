"""Speed and memory beside a peer or a floor in the same run. Run one with `python -m benchmarks.NAME`."""
