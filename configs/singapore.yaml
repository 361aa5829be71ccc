# Singapore 2017 (Teo and others 2019), as published. docs/files.md says where to download the two files.
survey:
  file: ../data/nsum_sg.csv
  groups: ../data/knownpop.csv
  groups_table: {group: known_population, known_size: real_data}
  population: 3934000
  add_groups:  # the answers' columns follow the order of the table of sizes
    Medical doctors: {column: pop3a_total}
    Primary school teachers: {column: pop3b_total}
    Full-time NS men: {column: pop3c_total}
    Licensed taxi drivers: {column: pop3d_total}
    Hawker stalls owners: {column: pop3e_total}
    Licensed property agents: {column: pop3f_total}
    Male clients of sex workers: {column: pop3g_total, kind: hidden}
    Women who had a baby in 2016: {column: pop3h_total}
    NUS graduates 2016: {column: pop3i_total}
    Stroke 2016: {column: pop3j_total}
    Heart attack 2016: {column: pop3k_total}
    Bought an HDB in 2016: {column: pop3l_total}
    Driving license 2016: {column: pop3m_total}
    PSLE 2016: {column: pop3n_total}
    NDP 2016: {column: pop3o_total}
    MSM: {column: pop3p_total, kind: hidden}
    O-Levels 2016: {column: pop3q_total}
    Couples who got married in 2016: {column: pop3r_total}
    Dengue 2016: {column: pop3s_total}
    Female sex workers: {column: pop3t_total, kind: hidden}
    Men >70 years old: {column: pop3u_total}
    Women > 70 years old: {column: pop3v_total}
    Single men > 50 years old: {column: pop3w_total}
    IVDU: {column: pop3x_total, kind: hidden}
