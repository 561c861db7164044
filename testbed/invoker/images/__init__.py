"""The images that functions run in."""
