// The Poisson-lognormal model, with or without correlated groups, on exact answers. Cell effects are non-centred.
data {
  int N; int K; int correlated;
  array[K] int count; array[K, N] int who; array[K, N] int y;
}
parameters {
  vector[N] residual; vector[K] beta; vector<lower=0>[K] cell_sd;
  real mu_beta; real<lower=0> sigma_alpha; real<lower=0> sigma_beta;
  cholesky_factor_corr[correlated ? K : 1] root;
  matrix[N, K] z;
}
model {
  vector[K] variance = log1p(square(cell_sd));
  matrix[N, K] effect = correlated ? z * diag_pre_multiply(sqrt(variance), root)' : diag_post_multiply(z, sqrt(variance));
  for (k in 1:K) {
    array[count[k]] int rows = who[k, 1:count[k]];
    y[k, 1:count[k]] ~ poisson_log(residual[rows] + effect[rows, k] + (beta[k] - variance[k] / 2));
  }
  to_vector(z) ~ std_normal();
  root ~ lkj_corr_cholesky(2);
  cell_sd ~ cauchy(0, 2.5);
  residual ~ normal(0, sigma_alpha);
  beta ~ normal(mu_beta, sigma_beta);
  sigma_alpha ~ student_t(3, 0, 2.5);
  sigma_beta ~ student_t(3, 0, 2.5);
}
