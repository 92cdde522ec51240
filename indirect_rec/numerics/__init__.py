"""Sparse rows, solvers, compiled loops and threads."""
