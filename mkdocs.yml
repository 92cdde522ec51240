site_name: indirect-rec
site_description: Score and recommend new items with a trained recommender that has never seen them.
site_dir: build/site
use_directory_urls: false # so that the site also opens from a folder

theme:
  name: material
  font: false # It loads nothing from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]

nav:
  - Start:
      - index.md
      - example.md
  - Guides:
      - tutorial.md
      - news.md
      - shop.md
      - evaluation.md
      - extending.md
  - Topics:
      - inputs.md
      - adapters.md
      - content.md
      - ranking.md
      - rules.md
      - exploration.md
      - methods.md
      - streams.md
  - In operation:
      - production.md
      - service.md
      - command-line.md
      - export.md
  - Look-up:
      - reference.md
      - benchmarks.md
  - Working on the library:
      - architecture.md
      - format.md
      - contributing.md

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 4

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The adapters lie beside the package, and are read under their folder's name.
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_", "!^of$"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
