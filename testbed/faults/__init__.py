"""Faults that users ask for, the same live and simulated. docs/faults.md is their manual."""
