# conda env create --file environment.yml && conda activate fedlab-kit
name: fedlab-kit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.14
  - pip
  - pip:
      - --editable .[lab]
