"""The octree coder: sets of integer cells, with the same bits on every machine."""
