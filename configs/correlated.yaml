# The mixed model with correlated groups.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  family: correlated
scaling:
  rule: correlation
