"""The parts that lm_rnn.py and lm_ngram.py assemble into a training run."""
