"""Lays results out for people: in the terminal, as report.html, for a paper, and for CI.

`text` puts a result into words, and `terminal`, `html` and `ci` each lay those words out. `saved`
reads a result's folder back, and `charts` turns it into charts. To follow a report from its
folder to its page, read `charts/build.py` and then `html/write.py`. `sweep` and `frontier` do all
of that for their own results.
"""
