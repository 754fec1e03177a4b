"""From raw points to what a network is shown: outliers, the sensor, normals, axes and the frame."""
