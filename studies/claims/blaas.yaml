# The claims of Blaas & Roberts. `paper` tests them as the paper does. `audit` tests them on posteriors trained with
# Adam, under the adaptive attack, and with the tighter estimate of the Lipschitz constant.
- id: blaas-prior-constant
  words: The prior has a Lipschitz constant that Eq. 10 measures, and it rises with α².
  source: Blaas & Roberts, Tables 1 and 2
  tests:
    - {protocol: paper, experiment: blaas, metric: prior_lipschitz_l2, along: prior_variance, each: dataset,
       effect: ratio, above: 1, note: Each step up in α² at T = 100}
    - {protocol: audit, experiment: prior-samples, metric: prior_lipschitz_l2_by_samples, each: dataset,
       treatment: {samples: 10000}, control: {samples: 100}, effect: ratio, above: 0.5,
       note: "A real constant keeps half its value from T = 100 to T = 10,000"}

- id: blaas-prior-bound
  words: Proposition 1's bound for the prior rises with α².
  source: Blaas & Roberts, Proposition 2
  tests:
    - {protocol: audit, experiment: recipes, metric: prior_product_bound, where: {recipe: adam},
       along: prior_variance, each: dataset, effect: ratio, above: 1, note: Each step up in α²}

- id: blaas-posterior-constant
  words: A smaller α² gives the posterior a smaller Lipschitz constant.
  source: Blaas & Roberts, Tables 1 and 2
  tests:
    - {protocol: paper, experiment: blaas, metric: posterior_lipschitz_l2, along: prior_variance, each: dataset,
       above: 0, note: Eq. 10 at each step up in α²}
    - {protocol: audit, experiment: recipes, metric: bracket_lower, where: {recipe: adam}, along: prior_variance,
       each: dataset, above: 0, note: The lower bound by gradient ascent at each step up in α²}

- id: blaas-bound
  words: Proposition 1's bound for the posterior rises with α².
  source: Blaas & Roberts, Corollary 1
  tests:
    - {protocol: paper, experiment: blaas, metric: product_bound, along: prior_variance, each: dataset,
       effect: ratio, above: 1, note: Each step up in α²}
    - {protocol: audit, experiment: recipes, metric: product_bound, where: {recipe: adam}, along: prior_variance,
       each: dataset, effect: ratio, above: 1, note: Each step up in α²}

- id: blaas-collapse
  words: At α² = 0.01 the posterior stays a constant function.
  source: Blaas & Roberts, Experiment 1
  tests:
    - {protocol: paper, experiment: blaas, metric: clean_accuracy, where: {prior_variance: 0.01}, each: dataset,
       below: 0.15, note: Clean accuracy stays near chance}
    - {protocol: audit, experiment: recipes, metric: clean_accuracy, where: {prior_variance: 0.01, recipe: adam},
       each: dataset, below: 0.15, note: Clean accuracy stays near chance with Adam too}

- id: blaas-loss
  words: On MNIST, the adversarial loss rises with α².
  source: Blaas & Roberts, Table 1
  tests:
    - {protocol: paper, experiment: blaas, metric: adversarial_loss, where: {dataset: mnist, attack: strongest},
       along: prior_variance, above: 0, note: Each step up in α² under the strongest attack}
    # The adaptive attack stops once an image is misclassified, so its loss and net accuracy are no worst cases.
    - {protocol: audit, experiment: recipes, metric: adversarial_loss, along: prior_variance, above: 0,
       where: {dataset: mnist, attack: pgd_sign, recipe: adam}, note: Each step up in α² under signed PGD}

- id: blaas-sensitive
  words: "Robustness is sensitive to the prior: α² = 10 is less robust than α² = 0.1."
  source: Blaas & Roberts, abstract
  tests:
    - {protocol: paper, experiment: blaas, metric: adversarial_loss, where: {attack: strongest}, each: dataset,
       treatment: {prior_variance: 10}, control: {prior_variance: 0.1}, above: 0, note: The adversarial loss rises}
    - {protocol: audit, experiment: recipes, metric: adversarial_loss, where: {attack: pgd_sign, recipe: adam},
       each: dataset, treatment: {prior_variance: 10}, control: {prior_variance: 0.1}, above: 0,
       note: The loss under signed PGD rises}

- id: blaas-accuracy
  words: A tighter prior (α² = 0.1 against 10) also gives a higher adversarial accuracy.
  source: The hope of Blaas & Roberts, who found it only partly borne out
  tests:
    - {protocol: audit, experiment: recipes, metric: adversarial_accuracy, where: {attack: adaptive, recipe: adam},
       each: dataset, treatment: {prior_variance: 0.1}, control: {prior_variance: 10}, above: 0,
       note: Under the adaptive attack}

- id: blaas-mnist-reversal
  words: On MNIST, α² = 1 is more accurate under attack than α² = 0.1, despite its larger constant.
  source: Blaas & Roberts, Experiment 1
  tests:
    - {protocol: paper, experiment: blaas, metric: adversarial_accuracy, where: {dataset: mnist, attack: strongest},
       treatment: {prior_variance: 1}, control: {prior_variance: 0.1}, above: 0, note: Under the strongest attack}
    - {protocol: audit, experiment: recipes, metric: adversarial_accuracy,
       where: {dataset: mnist, attack: adaptive, recipe: adam},
       treatment: {prior_variance: 1}, control: {prior_variance: 0.1}, above: 0, note: Under the adaptive attack}

- id: blaas-fashion-reversal
  words: On Fashion-MNIST, net adversarial accuracy is higher at α² = 10 than at α² = 0.1.
  source: Blaas & Roberts, Experiment 2
  tests:
    - {protocol: paper, experiment: blaas, metric: net_adversarial_accuracy,
       where: {dataset: fashion-mnist, attack: strongest},
       treatment: {prior_variance: 10}, control: {prior_variance: 0.1}, above: 0, note: Under the strongest attack}
    - {protocol: audit, experiment: recipes, metric: net_adversarial_accuracy,
       where: {dataset: fashion-mnist, attack: pgd_sign, recipe: adam},
       treatment: {prior_variance: 10}, control: {prior_variance: 0.1}, above: 0, note: Under signed PGD}
