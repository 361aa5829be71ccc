# A group that half its members' contacts know nothing of, and a respondent-driven sample of it. See docs/members.md.
simulate:
  hidden: 1
  members: 300
  recruited: true
  transmission_rate: 0.5
  degree_ratio: 0.8
estimates:
  bias:
    hidden_1: {members: {}}   # the simulated sample; for a real one, give its file and probe_size
