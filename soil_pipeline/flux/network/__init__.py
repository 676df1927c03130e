"""The attention LSTM and its training. It needs only torch, NumPy and tqdm."""
