"""Complete partial 3D scans and compress point clouds."""
