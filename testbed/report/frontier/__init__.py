"""The report of `testbed frontier`: its `text`, its `charts`, and the `page` that holds both."""
