# Latent factors, for groups that are known by the same people.
survey:
  file: ../jaxcount/example/survey.xlsx
  id: id
  groups: ../jaxcount/example/groups.csv
  population: 2000000
  missing_codes: [99]
model:
  factors: auto
