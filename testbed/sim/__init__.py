"""The core's other shell: a virtual clock, and a model of what the engine costs."""
