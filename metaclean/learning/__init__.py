"""What every trained model shares: its file, its checkpoints, its seeds and its device."""
