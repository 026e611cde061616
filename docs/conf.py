"""The manual as a site. From the repository's root: ``sphinx-build -W -c docs . build/site``."""

import metaclean

project, release = "metaclean", metaclean.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The sources start at the root, so that the pages' links work here as they do in the repository.
root_doc = "docs/index"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "docs/*.rst",
    "data_manifests/README.md",
]
myst_heading_anchors = 4

autodoc_typehints = "none"
strip_signature_backslash = True  # keeps the last underscore of names such as mixing_
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"metaclean {release}"
html_show_copyright = False
html_copy_source = False
