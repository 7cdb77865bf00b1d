"""The manual's site: make docs."""

import inspect
from importlib import import_module

from docutils import nodes
from docutils.statemachine import StringList
from sphinx.util.docutils import SphinxDirective

import qreverb

project, release = "qreverb", qreverb.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"qreverb {release}"
html_show_copyright = False
html_static_path = ["style.css"]
html_css_files = ["style.css"]
myst_heading_anchors = 3
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "show-inheritance": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_use_ivar = True


class Entries(SphinxDirective):
    """A summary table of some of a module's names, by default all, and then an entry for each."""

    required_arguments, has_content = 1, True

    def run(self):
        module = import_module(self.arguments[0])
        names = " ".join(self.content).split() or public_names(module)
        lines = [f".. currentmodule:: {module.__name__}", "", ".. autosummary::"]
        lines += ["   :nosignatures:", "", *(f"   {name}" for name in names), ""]
        for name in names:
            kind = "class" if inspect.isclass(getattr(module, name)) else "function"
            lines += [f".. auto{kind}:: {name}", ""]
        holder = nodes.container()
        self.state.nested_parse(StringList(lines, self.env.docname), 0, holder)
        return holder.children


def public_names(module):
    if hasattr(module, "__all__"):
        return [name for name in module.__all__ if callable(getattr(module, name))]
    own = (k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__)
    return [name for name in own if not name.startswith("_")]


def setup(app):
    app.add_directive("entries", Entries)
