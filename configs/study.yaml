# For `jaxcount select`: these covariates are the candidates.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  degree_covariates: [sex, age, x3, x4]
  group_covariates: [sex, age, x3, x4]
