"""Isolate processes: the zygote, its spares, and forks."""
