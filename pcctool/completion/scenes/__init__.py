"""Finding the objects in a scan: ground and walls, clusters, boxes and the recogniser."""
