project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    toc: true
    html-math-method: mathml # needs no network

website:
  title: comes_nb
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - { section: Manual, contents: manual/* }
      - { section: Guides, contents: guides/* }
      - { section: Theory, contents: theory/*.ipynb }
      - { section: Experiments, contents: experiments/*.ipynb }
      - { section: Benchmarks, contents: benchmarks/* }
      - { section: Library, contents: api/** }
