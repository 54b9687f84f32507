"""Search and sampling over any model."""
