"""The model interface, its implementations and the saved folder."""
