"""Choosing and coding the fields of the points that D-PCC decodes."""
