// The negative binomial model as a careful Stan user would write it: vectorised by group.
// Covariates and ranges cost nothing when there are none.
functions {
  real range_log_prob(real shape, real inv_omega, int low, int high) {
    real term = exp(shape * log(inv_omega));
    real carry_on = 1 - inv_omega;
    real below = 0;
    real inside = 0;
    for (y in 0:(high < 0 ? low - 1 : high)) {
      if (y < low) below += term; else inside += term;
      term *= (shape + y) / (y + 1) * carry_on;
    }
    if (high >= 0) return log(inside);
    if (below < 1 - 1e-6) return log1m(below);
    for (y in low:(low + 150)) {
      inside += term;
      term *= (shape + y) / (y + 1) * carry_on;
    }
    return log(inside);
  }
}
data {
  int N; int K; int P; int Q;  // Q is P if groups have covariates, and else 0
  matrix[N, P] x;
  vector[P] in_degree;
  matrix[Q, K] in_group;
  array[K] int count; array[K, N] int who; array[K, N] int y;
  int R; array[R] int row; array[R] int group; array[R] int low; array[R] int high;
}
parameters {
  vector[N] residual; vector[K] beta; vector<lower=0, upper=1>[K] inv_omega;
  vector[P] phi; matrix[Q, K] psi;
  real mu_beta; real<lower=0> sigma_alpha; real<lower=0> sigma_beta;
  vector[P > 0] mu_phi; vector<lower=0>[P > 0] var_phi;
}
model {
  vector[N] degree = exp(P > 0 ? residual + x * (phi .* in_degree) : residual);
  vector[K] rate = inv_omega ./ (1 - inv_omega);
  vector[K] scale = exp(beta) .* rate;
  matrix[Q > 0 ? N : 0, K] leaning;
  if (Q > 0) leaning = exp(x * (psi .* in_group));
  for (k in 1:K) {
    array[count[k]] int rows = who[k, 1:count[k]];
    if (Q > 0) y[k, 1:count[k]] ~ neg_binomial(degree[rows] .* leaning[rows, k] * scale[k], rate[k]);
    else y[k, 1:count[k]] ~ neg_binomial(degree[rows] * scale[k], rate[k]);
  }
  for (r in 1:R) {
    real shape = degree[row[r]] * scale[group[r]];
    target += range_log_prob(Q > 0 ? shape * leaning[row[r], group[r]] : shape, inv_omega[group[r]], low[r], high[r]);
  }
  residual ~ normal(0, sigma_alpha);
  beta ~ normal(mu_beta, sigma_beta);
  to_vector(psi) ~ normal(0, 2);
  sigma_alpha ~ student_t(3, 0, 2.5);
  sigma_beta ~ student_t(3, 0, 2.5);
  if (P > 0) {
    phi ~ normal(mu_phi[1], sqrt(var_phi[1]));
    mu_phi ~ normal(0, 2);
    var_phi ~ scaled_inv_chi_square(2, 0.25);
  }
}
