"""Build the manual with ``sphinx-build docs site``."""

import pycbc_dlwave

project = "pycbc_dlwave"
release = pycbc_dlwave.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinxarg.ext"]

myst_enable_extensions = ["deflist", "dollarmath"]
myst_heading_anchors = 3
smartquotes = False  # They would turn the two hyphens of an option into a dash.
default_role = "py:obj"

# The docstrings give the types in words, where the annotations are long unions.
autodoc_typehints = "none"
autodoc_preserve_defaults = False
autodoc_member_order = "bysource"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_show_sourcelink = False
