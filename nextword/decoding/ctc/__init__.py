"""CTC prefix beam search with shallow fusion. `tasks.decode.decoder` drives it."""
