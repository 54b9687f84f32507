"""Speech to text: a CTC acoustic model's output, decoded with a language model's help."""
