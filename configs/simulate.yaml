# The recipe for example/survey.csv. Without survey.groups, `simulate` makes up groups of its own.
survey:
  groups: example/groups.csv
  population: 10000000
simulate:
  respondents: 1000
  covariates: 4          # sex, age, x3 and x4
  prevalence: [0.0005, 0.006]  # of the groups with no known size
  reporting_error: 0.25  # groups are over- or under-reported by about a quarter
  missing: 0.01
  seed: 3
