# For `jaxcount experiment`: the two samplers on one model.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
grid:
  sampler.method: [gibbs, nuts]
  sampler.seed: [1, 2]
