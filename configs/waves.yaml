# A panel of two waves, in which the hidden groups grow by half. See docs/waves.md.
simulate:
  respondents: 800
  waves: 2
  panel: true
  change: 1.5
  degree_change: 1.2
  reporting_error: 0.8
  drift: 0.07
