"""The tasks as models from the hub do them, whether they are used as they are or trained on."""
