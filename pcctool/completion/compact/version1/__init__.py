"""The network of version 1 weights files, which predicts points. Users trained such files, so it must not change."""
