"""The coders of `--fast`: probabilities are counted by the encoder and stored, so that nothing is learned."""
