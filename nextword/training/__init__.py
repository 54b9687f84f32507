"""Training a neural network, as a Paddle static program."""
