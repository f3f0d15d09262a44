"""Sphinx's settings. scripts/build_docs.py prepares the pages and runs Sphinx on them."""

from pathlib import Path

import comes_nb

project = "comes_nb"
author = "The comes_nb contributors"
copyright = author
release = comes_nb.__version__

extensions = [
    "myst_nb",
    "sphinx.ext.apidoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "site_maths",
    "site_charts",
]

# Markdown is read as GitHub and Jupyter read it.
myst_enable_extensions = ["dollarmath", "html_image", "strikethrough"]
myst_dmath_allow_labels = False
myst_dmath_allow_space = False
myst_dmath_allow_digits = False
myst_dmath_double_inline = True
myst_heading_anchors = 4

# Notebooks are committed with their outputs.
nb_execution_mode = "off"
nb_merge_streams = True
nb_render_markdown_format = "myst"

# The API reference has a page for each folder of the package.
apidoc_modules = [{"path": str(Path(comes_nb.__file__).parent), "destination": "reference"}]
apidoc_automodule_options = {"members"}
apidoc_module_first = True
apidoc_max_depth = 1
exclude_patterns = ["reference/modules.rst"]  # a list of packages, of which there is one
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types in words
autodoc_preserve_defaults = True
autodoc_default_options = {
    "exclude-members": "set_fit_request, set_predict_request, set_score_request"
}
# Types in words are shown as they are written, and are not looked up as names.
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
default_role = "code"  # docstrings put names in single backticks
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_math_renderer = "mathml"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = [("site.js", {"defer": "defer"})]
html_copy_source = False
html_show_search_summary = False  # a page opened from disk may not fetch other pages
html_use_index = False
html_domain_indices = False
html_theme_options = {
    "top_of_page_buttons": [],
    "light_css_variables": {"color-brand-primary": "#0065a0", "color-brand-content": "#0065a0"},
}
suppress_warnings = ["misc.highlighting_failure"]  # a block of CSV is shown without colours
