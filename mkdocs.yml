site_name: heldonce
strict: true
use_directory_urls: false
hooks: [tools/site_files.py]
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from another host
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Install: index.md
      - Tutorial: tutorial.md
      - notebook.md
      - glossary.md
  - Tasks:
      - regression.md
      - survival.md
      - forecasts.md
      - judges.md
      - retrieval.md
  - Designs:
      - designs.md
      - development.md
  - Decide:
      - decision.md
      - report.md
      - evidence.md
      - weaknesses.md
      - compare.md
  - Operate:
      - ci.md
      - monitoring.md
      - incidents.md
      - maintain.md
      - service.md
      - model-card.md
      - fleet.md
      - deployment.md
      - privacy.md
  - Reference:
      - protocol.md
      - data.md
      - models.md
      - contract.md
      - commands.md
      - python.md
      - api.md
      - result.md
  - Methods and measurements:
      - one-look.md
      - intervals.md
      - monitoring-methods.md
      - lab.md
      - speed.md
  - Contribute:
      - architecture.md
      - CHANGELOG.md
