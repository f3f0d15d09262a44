# scripts/build_docs.py reads this. Paths are the clone's. A pattern adds the pages that no earlier
# line has named, so a new notebook or page of the manual appears by itself, at the end of its part.
project:
  type: website
  output-dir: _site

from: markdown+gfm_auto_identifiers+lists_without_preceding_blankline-citations-implicit_figures

format:
  html:
    theme: cosmo
    css: nbs/site.css
    toc: true
    code-overflow: wrap
    html-math-method: mathml # needs no network
    html-table-processing: none
    grid: { sidebar-width: 280px, body-width: 860px, margin-width: 200px }

website:
  title: comes_nb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - { text: A five-minute tour, href: nbs/index.ipynb }
      - { text: Install and run, href: README.md }
      - section: Understand the papers
        contents: [nbs/guides/playground.ipynb, nbs/theory/*.ipynb]
      - section: Check the results
        contents:
          - nbs/experiments/scorecard.ipynb
          - docs/results.md
          - nbs/experiments/table*.ipynb
          - nbs/experiments/figure*.ipynb
          - docs/smile.md
          - nbs/experiments/smile*.ipynb
          - docs/benchmark.md
          - nbs/experiments/*.ipynb
          - nbs/guides/recorded_runs.ipynb
          - figures/README.md
          - figures/*.md
          - docs/performance.md
          - nbs/benchmarks/*.ipynb
      - section: Use it on your data
        contents:
          - nbs/guides/your_own_data.ipynb
          - nbs/guides/your_own_[!l]*.ipynb
          - nbs/guides/your_own_loop.ipynb
          - nbs/guides/*.ipynb
      - section: Manual
        contents:
          - docs/data.md
          - docs/text.md
          - docs/images.md
          - docs/classifier.md
          - docs/methods.md
          - docs/auto.md
          - docs/quality.md
          - docs/cli.md
          - docs/experiments.md
          - docs/*.md
      - section: API reference
        contents: [reference/index.md, reference/*.md]
      - section: The library's source
        contents: # lowest layer first
          - nbs/api/labels.ipynb
          - nbs/api/metrics.ipynb
          - nbs/api/estimates.ipynb
          - nbs/api/losses.ipynb
          - { section: Noise, contents: [nbs/api/noise/**/*.ipynb] }
          - { section: Learners, contents: [nbs/api/learners/**/*.ipynb] }
          - { section: Reading data, contents: [nbs/api/loading.ipynb, nbs/api/data/**/*.ipynb] }
          - { section: Pictures, contents: [nbs/api/pictures/**/*.ipynb] }
          - { section: Features, contents: [nbs/api/features/**/*.ipynb] }
          - { section: Fitting, contents: [nbs/api/fitting/**/*.ipynb] }
          - { section: Auto, contents: [nbs/api/auto/**/*.ipynb] }
          - { section: Review, contents: [nbs/api/review/**/*.ipynb] }
          - { section: Report, contents: [nbs/api/report/**/*.ipynb] }
          - { section: Priors, contents: [nbs/api/priors/**/*.ipynb] }
          - { section: Methods, contents: [nbs/api/methods/**/*.ipynb] }
          - { section: Quality, contents: [nbs/api/quality/**/*.ipynb] }
          - nbs/api/estimator.ipynb
          - { section: The classifier's parts, contents: [nbs/api/classifier/**/*.ipynb] }
          - nbs/api/scorers.ipynb
          - nbs/api/cleaning.ipynb
          - { section: Theory, contents: [nbs/api/theory/**/*.ipynb] }
          - { section: Experiments, contents: [nbs/api/experiments/**/*.ipynb] }
          - { section: The command line, contents: [nbs/api/cli/**/*.ipynb] }
          - { section: The rest, contents: [nbs/**/*.ipynb] }
