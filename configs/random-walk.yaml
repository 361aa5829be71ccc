# The papers' own sampler, for comparison.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  degree_covariates: [sex]
  group_covariates: [sex]
sampler:
  proposal: random_walk
