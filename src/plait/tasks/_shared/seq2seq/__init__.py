"""What `translate` and `caption` share: all that follows the encoder."""
