// The negative binomial model with latent factors, written from the docs. Answers are exact.
data {
  int N; int K; int R;
  array[K, N] int y;
}
parameters {
  vector[N] alpha; vector[K] beta; vector<lower=0, upper=1>[K] inv_omega;
  real mu_beta; real<lower=0> sigma_alpha; real<lower=0> sigma_beta;
  vector<lower=0>[R] tau; row_vector[R] centre; matrix[K, R] z; matrix[N, R] u;
}
transformed parameters {
  matrix[K, R] v = diag_post_multiply(z + rep_matrix(centre, K), tau);
}
model {
  for (k in 1:K) {
    real rate = inv_omega[k] / (1 - inv_omega[k]);
    y[k] ~ neg_binomial(exp(alpha + beta[k] + u * v[k]' - dot_self(v[k]) / 2) * rate, rate);
  }
  alpha ~ normal(0, sigma_alpha);
  beta ~ normal(mu_beta, sigma_beta);
  sigma_alpha ~ student_t(3, 0, 2.5);
  sigma_beta ~ student_t(3, 0, 2.5);
  tau ~ lognormal(log(0.1), 1);
  centre ~ std_normal();
  to_vector(z) ~ std_normal();
  to_vector(u) ~ std_normal();
}
