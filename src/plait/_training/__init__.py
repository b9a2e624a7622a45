"""The classes that a task is made from, the one training loop, model files and checkpoints."""
