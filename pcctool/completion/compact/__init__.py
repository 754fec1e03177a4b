"""The compact GRNet that ships with pcctool, and its weights files."""
