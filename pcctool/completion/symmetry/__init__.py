"""Mirror symmetry: planes across which what was seen of an object shows what was not."""
