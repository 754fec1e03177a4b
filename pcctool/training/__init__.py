"""Training: shapes, the virtual scanner, losses and loops."""
