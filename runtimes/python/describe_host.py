"""Says what an image needs of the Python that runs this. See docs/runtimes.md."""

import importlib.util
import json
import os
import platform
import sys
import sysconfig

standard_library = sysconfig.get_path("stdlib")
library = f"{getattr(sys, 'platlibdir', 'lib')}/{os.path.basename(standard_library)}"
folders = {library: standard_library}
# Not in site-packages, which each distribution of Python keeps somewhere else.
if (pip := importlib.util.find_spec("pip")) and pip.origin:
    folders[f"{library}/pip"] = os.path.dirname(pip.origin)

description = {
    "title": f"Python {platform.python_version()}",
    "program": sys.executable,
    "folders": folders,
    "left_out": r"(site|dist)-packages|tests?|idlelib|tkinter|turtledemo|ensurepip|lib2to3"
    r"|config-.*|EXTERNALLY-MANAGED|.*\.opt-\d\.pyc|_tkinter\..*|_test.*\.so|.*\.exe",
}
print(json.dumps(description))
