"""The encoder: searches, detectors and rate control. All of it is free to change.

A module here writes what the module of the same name in `stream` reads.
"""
