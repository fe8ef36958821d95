site_name: icrl
site_dir: build/site
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - index.md
  - install.md
  - glossary.md
  - rules.md
  - From logs: [logs.md, recordings.md, log-formats.md]
  - With a simulator: [tutorial.md, your-task.md, simulators.md, explain.md, transfer.md]
  - Guard a controller: [guards.md, shield.md, export.md]
  - Compare methods: [benchmark.md, studies.md, tasks.md, generated-tasks.md, gridworlds.md, wandb.md, adding-a-method.md]
  - Methods:
      - methods/synthesis.md
      - methods/rule-search.md
      - inference.md
      - methods/meicrl.md
      - methods/vicrl.md
      - methods/uaicrl.md
      - methods/irc.md
      - methods/pucl.md
      - methods/baselines.md
      - methods/variants.md
      - methods/ppo-lagrangian.md
      - methods/dlpo.md
  - Figures: [results.md, speed.md]
  - Reference: [architecture.md, api.md, settings.md, formats.md]
