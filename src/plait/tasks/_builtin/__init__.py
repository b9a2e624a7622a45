"""The tasks that come with plait: a module or a folder for each."""
