"""Count models: estimation, the trie that holds them, and ARPA files."""
