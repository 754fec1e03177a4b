"""From a signed distance field to a mesh, to new points, and to their fields."""
