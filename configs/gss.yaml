# The 2006 General Social Survey's module on acquaintances (DiPrete and others 2011), from the panel file as
# published. Shares are from Park (2021). docs/files.md says where to download the file.
survey:
  file: ../data/gss_panel06_long.rda
  id: firstid
  where: {wave: 1}  # later waves hold zeros for questions that were never asked
  covariates:
    age: {type: number, recode: {89 or Older: 89}}
    race: {reference: White}
  groups:
    kevin: {column: acqkevin}
    shawn: {column: acqshawn}
    keith: {column: acqkeith}
    jose: {column: acqjose}
    mark: {column: acqmark}
    karen: {column: acqkaren}
    brenda: {column: acqbrnda}
    rachel: {column: acqrachl}
    maria: {column: acqmaria}
    linda: {column: acqlinda}
    police_officer: {column: acqcops}
    lawyer: {column: acqlaws}
    social_worker: {column: acqsocs}
    janitor: {column: acqjans}
    childcare_worker: {column: acqchild}
    electrician: {column: acqelecs}
    military: {column: acqmils}
    unemployed: {column: acqunemp, share: 0.05}
    second_home: {column: acqhome, share: 0.061}
    prison: {column: acqprisn, share: 0.01}
    asian: {column: acqasian, share: 0.043}
    black: {column: acqblack, share: 0.122}
    hispanic_people: {column: acqhisp, share: 0.148}
    white: {column: acqwhite, share: 0.662}
    gay: {column: acqgay, share: 0.014}
    cohabiting: {column: acqcohab, share: 0.011}
    attend_regularly: {column: acqgoatt, share: 0.311}
    attend_rarely: {column: acqnoatt, share: 0.422}
    liberal: {column: acqlib, share: 0.088}
    conservative: {column: acqcon, share: 0.116}
