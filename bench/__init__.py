"""Benchmarks. `python -m bench --help` gives the method."""
