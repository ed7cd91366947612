name: dfresearch
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12 # Binder reads only this form.
  - altair >=5.5
  - cvxpy >=1.6
  - distributed >=2025.1
  - filelock >=3.12
  - ipykernel >=6.29,<7
  - joblib >=1.5
  - jupyterlab >=4
  - matplotlib-base >=3.9
  - narwhals >=2.26
  - numba >=0.61,<0.69
  - numpy >=2.0
  - pandas >=2.2
  - pillow >=10
  - pip
  - scikit-learn >=1.6
  - scipy >=1.13
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - pip:
      - -e .[book,lab,test]
