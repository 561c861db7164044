"""Results, read back from their folders."""
