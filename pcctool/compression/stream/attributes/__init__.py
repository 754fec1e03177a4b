"""The fields of quality mode, coded at the points that D-PCC decodes. docs/attributes.md has the layout."""
