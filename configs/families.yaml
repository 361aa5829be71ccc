# For `jaxcount experiment`: which family predicts best?
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
grid:
  model.family: [erdos_renyi, poisson, negative_binomial, lognormal, correlated, barrier]
