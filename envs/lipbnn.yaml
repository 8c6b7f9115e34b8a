# The jobs' environment under `--sdm conda`. lipbnn itself is not in it: jobs import the copy that started them.
# A test holds this list against pyproject.toml's.
channels:
  - conda-forge
dependencies:
  - python==3.12.*
  - pytorch-cpu==2.13.0
  - torchvision==0.28.0
  - arviz-stats>=0.8
  - ipykernel>=6.29
  - jinja2>=3.1.6
  - jupyter_client>=8.6
  - latex2mathml>=3.77
  - matplotlib-base>=3.9
  - mistune>=3
  - mlxtend>=0.23
  - nbclient>=0.10
  - nbformat>=5.10
  - numpy>=2.4.5
  - pandas>=2.3.3
  - papermill>=2.6
  - pillow>=11
  - pydantic>=2.11
  - pygments>=2.17
  - pyyaml>=6.0.3
  - requests>=2.31
  - rich>=13
  - safetensors>=0.5
  - scikit-learn>=1.5
  - scipy>=1.15
  - seaborn-base>=0.13
  - tqdm>=4.66
