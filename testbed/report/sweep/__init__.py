"""A sweep's result for people.

`text` puts it into words for both the terminal and the page. `build` reads a sweep's folder and
gathers the charts of `charts` and `comparisons`, and `page` writes its report.html.
"""
