"""The full-size GRNet of the paper, its authors' checkpoints and the poses that they need."""
