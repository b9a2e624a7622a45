"""The ops, one file a family. Each is a block whose body checks shapes and composes the engine's primitives."""
