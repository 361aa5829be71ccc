# The null model with no overdispersion.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  family: poisson
