"""Pictures of point clouds, drawn without a display, OpenGL or a GPU."""
