# For `snakemake --sdm conda`. The versions follow requirements.txt. These jobs do not use torch.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
  - llvmlite=0.50.0
  - numpy=2.4.6
  - pandas=3.0.6
  - pyyaml=6.0.3
  - scipy=1.17.1
  - seaborn-base=0.13.2
