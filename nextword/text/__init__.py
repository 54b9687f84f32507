"""Reading files, tokenisers and vocabularies."""
