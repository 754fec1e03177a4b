"""Our D-PCC's encoder."""
