site_name: gampymc
docs_dir: ../docs
site_dir: ../site
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme: readthedocs
hooks: [repository_links.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_", "!^ensemble$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Models: [formulas.md, algebra.md, data.md, dask.md, families.md, survival.md, priors.md, inference.md]
  - After the fit: [results.md, plots.md, saving.md]
  - Other libraries: [pymc.md, sklearn.md, migrating.md]
  - Measurements: [speed.md, accuracy.md, calibration.md]
  - Reference: [troubleshooting.md, limits.md, api.md, architecture.md, changelog.md]
