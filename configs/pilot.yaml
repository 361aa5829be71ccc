# A small pilot, from whose run `jaxcount plan` sizes the main survey. See docs/planning.md.
simulate:
  respondents: 400
  reporting_error: 0.8
