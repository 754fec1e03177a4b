"""Our D-PCC's decoder, which runs without torch."""
