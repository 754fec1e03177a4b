"""Completion of partial scans with GRNet."""
