# The jobs' environment under `--sdm conda`. lipbnn itself is not in it: jobs import the copy that started them.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0
  - ipykernel
  - jinja2
  - jupyter_client
  - latex2mathml
  - matplotlib-base
  - mistune
  - mlxtend
  - nbformat
  - numpy
  - pandas
  - papermill
  - pillow
  - pydantic
  - pygments
  - pyyaml
  - rich
  - safetensors
  - scipy
  - seaborn-base
