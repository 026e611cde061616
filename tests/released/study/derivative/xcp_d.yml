name: metaclean
description: |
  The time courses of the independent components that metaclean labelled as noise,
  orthogonalised against those of the signal components, were nuisance regressors.
confounds:
  metaclean_noise:
    dataset: metaclean
    query:
      space: null
      cohort: null
      res: null
      den: null
      desc: metaclean
      extension: .tsv
      suffix: timeseries
    columns:
      - ^metaclean_orth_noise_.*$
