# 80 areas of 25 respondents each, which borrow from each other. See docs/areas.md.
simulate:
  respondents: 2000
  areas: 80
  area_spread: 0.35
estimates:
  by: area
  pool: true
