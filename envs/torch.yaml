# For jobs that need torch but no card. The versions follow requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - llvmlite=0.50.0
  - numpy=2.4.6
  - scipy=1.17.1
  - pytorch-cpu=2.13.0
