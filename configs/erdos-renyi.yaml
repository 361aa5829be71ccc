# The null model in which everyone has the same degree.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  family: erdos_renyi
