"""What can be done with a model, each written once against the interface."""
