"""The decoder of the D-PCC paper, for latents and checkpoints from its authors' code."""
