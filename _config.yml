title: Random Forests and Deep Forests
author: the dfresearch contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, .*, "**.ipynb_checkpoints", book/dfresearch_studies, dfresearch, tests]

logo: book/_static/logo.svg

html:
  baseurl: "" # Where the book is published. Each result's BibTeX then has its address.
  favicon: book/_static/logo.svg

execute:
  execute_notebooks: "off" # book/scripts/build.py runs the chapters, two at a time.

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.autosummary
    - sphinx.ext.linkcode
    - sphinx.ext.napoleon
    - sphinx-mathjax-offline
  local_extensions:
    dfresearch_api: book/_ext
    dfresearch_book: book/_ext
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    autosummary_generate: false # book/_ext/dfresearch_api.py writes the pages.
    html_context: { default_mode: auto }
    html_css_files: [book.css]
    html_js_files: [[book.js, { defer: defer }]]
    html_static_path: [book/_static]
    html_theme_options:
      collapse_navbar: true # Or every page would list every experiment and class.
      show_toc_level: 2
      logo: { text: Random Forests and Deep Forests, alt_text: Three decision trees }
    myst_heading_anchors: 3
    napoleon_google_docstring: false
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    nb_render_markdown_format: myst
    strip_signature_backslash: true # Without it, oob_score_ is printed as oob_score.
    toc_object_entries_show_parents: hide
