"""CTC prefix beam search with shallow fusion. `decoder.Decoder` is the way in."""
