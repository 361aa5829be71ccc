# A simulated survey of 1,000 people. `jaxcount simulate configs/simulate.yaml` makes one like it.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
