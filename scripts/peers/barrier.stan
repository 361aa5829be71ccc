// The barrier model on exact answers. The degree is continuous, so the beta-binomial is written out.
data {
  int N; int K; int U;
  array[K] int count; array[K, N] int who; array[K] vector[N] y;
  vector[N] largest; vector[K] known_level; array[U] int unknown;
}
parameters {
  vector<lower=largest>[N] degree; vector<upper=0>[U] free_level; vector<lower=0, upper=1>[K] rho;
  real mu_alpha; real mu_beta; real<lower=0> sigma_alpha; real<lower=0> sigma_beta;
}
transformed parameters {
  vector[K] beta = known_level;
  beta[unknown] = free_level;
}
model {
  for (k in 1:K) {
    real total = 1 / rho[k] - 1;
    real a = exp(beta[k]) * total;
    vector[count[k]] d = degree[who[k, 1:count[k]]];
    vector[count[k]] seen = y[k, 1:count[k]];
    target += sum(lgamma(d + 1)) - sum(lgamma(d - seen + 1)) + sum(lgamma(seen + a)) + sum(lgamma(d - seen + (total - a)))
              - sum(lgamma(d + total)) - count[k] * lbeta(a, total - a);
  }
  degree ~ lognormal(mu_alpha, sigma_alpha);
  mu_alpha ~ normal(5.5, 2);
  beta ~ normal(mu_beta, sigma_beta);
  sigma_alpha ~ student_t(3, 0, 2.5);
  sigma_beta ~ student_t(3, 0, 2.5);
}
