site_name: test-envs
site_description: Lets an AI agent run a project's allowlisted tests, hardware included, without a shell
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - pymdownx.superfences
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
# Pages that `test-envs publish` writes for the examples.
not_in_nav: /tests/
nav:
  - index.md
  - Start:
      - install.md
      - tutorial.md
      - adopting.md
  - Use:
      - pytest.md
      - runners.md
      - hardware.md
      - crashes.md
      - parameters.md
      - questions.md
      - allowing.md
      - safety.md
      - triage.md
      - cause.md
      - evidence.md
      - reports.md
      - plans.md
      - publishing.md
      - ci.md
      - lab.md
  - Reference:
      - registry.md
      - environments.md
      - scratch.md
      - tools.md
      - cli.md
      - results.md
      - platforms.md
      - threat-model.md
      - performance.md
  - Develop:
      - architecture.md
      - development.md
