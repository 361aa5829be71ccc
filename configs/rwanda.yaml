# Rwanda 2011 (Feehan and others 2016), as published. docs/files.md says where to download the two files.
survey:
  file: ../data/example.survey.rda
  id: id
  groups: ../data/example.knownpop.dat.rda
  groups_table: {group: known.popn, known_size: size}
  add_groups:
    civil.servant: null
    judge: null
    treatedfortb: null
    died: null
    sex.workers: {kind: hidden}
    msm: {kind: hidden}
    idu: {kind: hidden}
    clients: {kind: hidden}
  population: 10718378
  # For sizes that describe the population, add the design:
  # weight: indweight
  # stratum: region
  # cluster: cluster
