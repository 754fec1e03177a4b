"""Pictures of point clouds and meshes, drawn without a display, OpenGL or a GPU."""
