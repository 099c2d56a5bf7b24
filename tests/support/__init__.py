"""Holds what the tests and the benchmarks share."""
