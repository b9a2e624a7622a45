"""The task `transcribe`, with Whisper or wav2vec 2.0."""
