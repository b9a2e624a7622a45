"""What every task shares: the contract it fills in, the training loop, the model file and checkpoints."""
