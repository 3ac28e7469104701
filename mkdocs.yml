site_name: gibbspost
site_description: Gibbs posteriors with NumPyro, and PAC-Bayes risk certificates for their draws
use_directory_urls: false
exclude_docs: hooks/
hooks: [docs/hooks/formulas.py]
extra_css: [stylesheets/formulas.css]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Choosing a certificate: choosing.md
      - Gallery of examples: examples.md
      - Glossary: glossary.md
  - Guides:
      - Data: data.md
      - Models and losses: models.md
      - Your own model and loss: your-own-model.md
      - NumPyro models and Bayes factors: evidence.md
      - Deploying a classifier: deploying.md
      - Hold-outs, learned priors and comparisons: comparing.md
      - Groups, weights and rankings: groups-and-weights.md
      - Images and text: images-and-text.md
      - Sweeps and model selection: sweeps.md
      - Calibrated intervals: calibration.md
      - Learners: learners.md
      - scikit-learn: scikit-learn.md
      - Diagnostics: diagnostics.md
      - Saving and checkpoints: saving.md
      - Devices and clusters: clusters.md
  - Reference:
      - API: api.md
      - The command line: command-line.md
      - How it works: method.md
      - The samplers: samplers.md
      - Bounds: bounds.md
      - Audit: audit.md
      - Architecture: architecture.md
  - Results:
      - Tightness: tightness.md
      - Performance: performance.md
      - Published results: published.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
