"""Saving models, and opening them again. docs/format.md describes the files."""
