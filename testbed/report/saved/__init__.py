"""Reads results back from their folders.

`result` finds out whether a folder holds a run, a comparison or a check. `run` reads one run's
summary and records, and `requests` reads its requests.csv into arrays. `labels` renames
policies and swept values for display.
"""
