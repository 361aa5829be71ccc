# Yau and Song's model: traits explain network size, and who knows whom.
survey:
  file: example/survey.csv
  id: id
  groups: example/groups.csv
  population: 10000000
model:
  degree_covariates: [sex, "spline(age, 3)"]
  group_covariates: {in_prison: [sex, age], nurses: [sex], sell_sex: [sex]}
