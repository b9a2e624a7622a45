site_name: plait
site_description: Neural networks for language on the CPU
site_dir: build/site
strict: true
use_directory_urls: false # So that the pages also open from the disk, with no server.
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]
extra_css: [site.css]
exclude_docs: |
  *.py
  *.ipynb
  __pycache__/

theme:
  name: material
  font: false # The reader's own fonts: nothing is fetched from outside.
  features: [content.code.copy, navigation.footer, toc.integrate]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Home: index.md
  - Install: install.md
  - Tasks:
      - commands.md
      - parse: parse.md
      - tag: tag.md
      - trees: trees.md
      - classify: classify.md
      - answer: answer.md
      - table: table.md
      - image: image.md
      - lm: lm.md
      - vectors: vectors.md
      - translate: translate.md
      - transcribe: transcribe.md
      - caption: caption.md
      - handwriting: handwriting.md
      - scores.md
      - plots.md
      - cluster.md
  - Pretrained:
      - hub.md
      - language-models.md
      - embed.md
      - base.md
      - pretrained.md
  - How to:
      - how-to/tickets.md
      - how-to/annotate.md
      - how-to/surprisal.md
      - serve.md
      - spacy.md
  - Writing models:
      - Guide: guide.md
      - structured.md
      - adding-a-task.md
      - examples.md
  - Course:
      - Contents: course/index.md
      - course/01-perceptron.md
      - course/02-hidden-layers.md
      - course/03-backpropagation.md
      - course/04-losses-and-descent.md
      - course/05-overfitting.md
      - course/06-convolution.md
      - course/07-words.md
      - course/08-through-time.md
      - course/09-structure.md
      - course/10-sequence-to-sequence.md
  - Reference:
      - reference.md
      - settings.md
      - formats.md
      - measurements.md
      - changelog.md
  - Inside:
      - architecture.md
      - contributing.md
      - licence.md
