"""Benchmarks. `python -m benchmarks` times stepsweep beside its peers."""
